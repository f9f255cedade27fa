// Softmax, as its definition reads.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/engine/problems/softmax.hpp>
#include <vector>
#include "reference/device.hpp"

namespace sampan::detail {
namespace reference {

template <class T>
std::vector<double> log_probabilities(const T* logits, Index count) {
  std::vector<double> out(static_cast<std::size_t>(count));
  double peak = lowest<double>;
  for (Index i = 0; i < count; ++i) peak = std::max(peak, convert<double>(logits[i]));
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += std::exp(convert<double>(logits[i]) - peak);
  for (Index i = 0; i < count; ++i) out[i] = convert<double>(logits[i]) - peak - std::log(sum);
  return out;
}

}  // namespace reference

template <Floating T>
void launch(Reference /*device*/, const SoftmaxForward<T>& softmax) {
  for (Index row = 0; row < softmax.rows; ++row) {
    const Index first = row * softmax.columns;
    const std::vector<double> logs = reference::log_probabilities(softmax.x + first, softmax.columns);
    for (Index i = 0; i < softmax.columns; ++i)
      softmax.y[first + i] = convert<T>(softmax.logarithm ? logs[i] : std::exp(logs[i]));
  }
}

template <Floating T>
void launch(Reference /*device*/, const SoftmaxBackward<T>& softmax) {
  for (Index row = 0; row < softmax.rows; ++row) {
    const Index first = row * softmax.columns;
    const auto y = [&](Index i) { return convert<double>(softmax.y[first + i]); };
    const auto dy = [&](Index i) { return convert<double>(softmax.dy[first + i]); };
    double sum = 0;
    for (Index i = 0; i < softmax.columns; ++i) sum += softmax.logarithm ? dy(i) : dy(i) * y(i);
    for (Index i = 0; i < softmax.columns; ++i) {
      softmax.dx[first + i] = convert<T>(softmax.logarithm ? dy(i) - std::exp(y(i)) * sum : y(i) * (dy(i) - sum));
    }
  }
}

}  // namespace sampan::detail
