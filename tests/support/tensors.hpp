// Short spellings for tests of tensors and modules.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <sampan/sampan.hpp>
#include <vector>

#include "support/device.hpp"

namespace sampan::test {

using Vector = Tensor<Shape<dyn>, float, Device>;
using Matrix = Tensor<Shape<dyn, dyn>, float, Device>;
using Floats = std::vector<float>;

/// Infinite if the extents differ or a value is NaN.
template <AnyTensor A, AnyTensor B>
double largest_difference(const A& a, const B& b) {
  if (a.dims() != b.dims()) return INFINITY;
  const auto left = a.to_vector();
  const auto right = b.to_vector();
  double largest = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    const double difference = std::abs(static_cast<double>(left[i]) - static_cast<double>(right[i]));
    largest = std::isnan(difference) ? INFINITY : std::max(largest, difference);
  }
  return largest;
}

}  // namespace sampan::test
