// Softmax on a GPU, in one launch for each direction.
#pragma once

#include <cmath>
#include <sampan/engine/cuda/reduce.cuh>
#include <sampan/engine/problems/softmax.hpp>

namespace sampan::detail {
namespace nvidia {

/// softmax(x) = exp(x - peak) / sum.
template <class C>
struct SoftmaxScale {
  C peak;
  C sum;

  /// A NaN reaches the sum, whatever it does to the peak.
  template <class T>
  SAMPAN_DEVICE static SoftmaxScale of(const Team& team, const T* x, Index columns) {
    const auto larger = [](C a, C b) { return a < b ? b : a; };
    C own_peak = lowest<C>;
    team.for_each(
        columns, [&](Index /*column*/, C value) { own_peak = larger(own_peak, value); }, x);
    const C peak = team.all_reduce(own_peak, larger);
    return {peak, row_sum(
                      team, columns, [peak](Index /*column*/, C value) { return std::exp(value - peak); }, x)};
  }

  SAMPAN_DEVICE C probability(C x) const { return std::exp(x - peak) / sum; }
  /// Adding the peak to the logarithm first would round the logarithm away when the peak is large.
  SAMPAN_DEVICE C log_probability(C x) const { return x - peak - std::log(sum); }
};

template <class T, class C = Compute<T>>
struct SoftmaxRow {
  SoftmaxForward<T> softmax;

  SAMPAN_DEVICE void operator()(const Team& team, Index row) const {
    const Index start = row * softmax.columns;
    const auto scale = SoftmaxScale<C>::of(team, softmax.x + start, softmax.columns);
    const auto result = [&](Index /*column*/, C x) {
      return softmax.logarithm ? scale.log_probability(x) : scale.probability(x);
    };
    team.transform(softmax.columns, softmax.y + start, result, softmax.x + start);
  }
};

template <class T, class C = Compute<T>>
struct SoftmaxGradientRow {
  SoftmaxBackward<T> softmax;

  SAMPAN_DEVICE void operator()(const Team& team, Index row) const {
    const Index start = row * softmax.columns;
    const auto term = [&](Index /*column*/, C y, C dy) { return softmax.logarithm ? dy : dy * y; };
    const C sum = row_sum(team, softmax.columns, term, softmax.y + start, softmax.dy + start);
    const auto gradient = [&](Index /*column*/, C y, C dy) {
      return softmax.logarithm ? dy - std::exp(y) * sum : (dy - sum) * y;
    };
    team.transform(softmax.columns, softmax.dx + start, gradient, softmax.y + start, softmax.dy + start);
  }
};

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const SoftmaxForward<T>& softmax) {
  if (softmax.columns > 0) nvidia::for_each_row(device, softmax.rows, softmax.columns, nvidia::SoftmaxRow<T>{softmax});
}

template <Floating T>
void launch(Cuda device, const SoftmaxBackward<T>& softmax) {
  if (softmax.columns == 0) return;
  nvidia::for_each_row(device, softmax.rows, softmax.columns, nvidia::SoftmaxGradientRow<T>{softmax});
}

}  // namespace sampan::detail
