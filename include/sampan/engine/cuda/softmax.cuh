// Softmax on a GPU: a reduction over each row, then a thread for each element.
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

  SAMPAN_DEVICE C probability(C x) const { return std::exp(x - peak) / sum; }
  /// Adding the peak to the logarithm first would round the logarithm away when the peak is large.
  SAMPAN_DEVICE C log_probability(C x) const { return x - peak - std::log(sum); }
};

/// A base for a reduction that finds each row's peak and sum in one pass, by rescaling a sum when its peak is beaten.
template <class T>
struct ScalingRows {
  using C = Compute<T>;
  using Value = SoftmaxScale<C>;

  const T* x;
  Index columns;

  SAMPAN_DEVICE static Value identity() { return {lowest<C>, 0}; }
  SAMPAN_DEVICE static Value combine(Value a, Value b) {
    const Value high = a.peak < b.peak ? b : a;
    const Value low = a.peak < b.peak ? a : b;
    // Two peaks of minus infinity have no difference.
    return {high.peak, high.sum + low.sum * (low.peak == high.peak ? C{1} : std::exp(low.peak - high.peak))};
  }
  SAMPAN_DEVICE Value load(Index row, Index column, Index /*inner*/) const {
    const C value = convert<C>(x[row * columns + column]);
    // Infinity makes the whole row NaN, as NaN does.
    return {value, value < highest<C> ? C{1} : value * 0};
  }
};

template <class T>
struct FindScales : ScalingRows<T> {
  SoftmaxScale<Compute<T>>* scales;

  SAMPAN_DEVICE void store(Index row, SoftmaxScale<Compute<T>> scale) const { scales[row] = scale; }
};

template <class T>
struct SoftmaxElement {
  SoftmaxForward<T> softmax;
  const SoftmaxScale<Compute<T>>* scales;

  SAMPAN_DEVICE void operator()(Index at) const {
    const SoftmaxScale<Compute<T>> scale = scales[at / softmax.columns];
    const auto x = convert<Compute<T>>(softmax.x[at]);
    softmax.y[at] = convert<T>(softmax.logarithm ? scale.log_probability(x) : scale.probability(x));
  }
};

template <class T, class C = Compute<T>>
struct SumSoftmaxGradient : Summing<C> {
  SoftmaxBackward<T> softmax;
  C* sums;

  SAMPAN_DEVICE C load(Index row, Index column, Index /*inner*/) const {
    const Index at = row * softmax.columns + column;
    const C dy = convert<C>(softmax.dy[at]);
    return softmax.logarithm ? dy : dy * convert<C>(softmax.y[at]);
  }
  SAMPAN_DEVICE void store(Index row, C sum) const { sums[row] = sum; }
};

template <class T, class C = Compute<T>>
struct SoftmaxGradientElement {
  SoftmaxBackward<T> softmax;
  const C* sums;

  SAMPAN_DEVICE void operator()(Index at) const {
    const C sum = sums[at / softmax.columns];
    const C y = convert<C>(softmax.y[at]);
    const C dy = convert<C>(softmax.dy[at]);
    softmax.dx[at] = convert<T>(softmax.logarithm ? dy - std::exp(y) * sum : (dy - sum) * y);
  }
};

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const SoftmaxForward<T>& softmax) {
  const Index size = softmax.rows * softmax.columns;
  if (size == 0) return;
  const Scratch<nvidia::SoftmaxScale<Compute<T>>> scales(softmax.rows, device.memory());
  nvidia::reduce_values(device, softmax.rows, softmax.columns, 1,
                        nvidia::FindScales<T>{{softmax.x, softmax.columns}, scales.data()});
  nvidia::for_each_index(device, size, nvidia::SoftmaxElement<T>{softmax, scales.data()});
}

template <Floating T>
void launch(Cuda device, const SoftmaxBackward<T>& softmax) {
  const Index size = softmax.rows * softmax.columns;
  if (size == 0) return;
  const Scratch<Compute<T>> sums(softmax.rows, device.memory());
  nvidia::reduce_values(device, softmax.rows, softmax.columns, 1,
                        nvidia::SumSoftmaxGradient<T>{{}, softmax, sums.data()});
  nvidia::for_each_index(device, size, nvidia::SoftmaxGradientElement<T>{softmax, sums.data()});
}

}  // namespace sampan::detail
