// Initialisers. Each overwrites a tensor in place: `nn::init::kaiming_normal(layer.weight)`.
#pragma once

#include <cmath>
#include <sampan/ops/ranges.hpp>
#include <sampan/tensor/parameter.hpp>
#include <sampan/tensor/remote_table.hpp>

namespace sampan {

namespace detail {
template <FloatingTensor X, class Draw>
void fill_drawn(X& tensor, const Draw& draw);

struct Fans;
template <AnyTensor X>
Fans fans_of(const X& weight);
}  // namespace detail

namespace nn::init {

/// Draws each element evenly from `low` to `high`. Each is below `high`, also in 16 bits.
template <FloatingTensor X>
void uniform(X& tensor, double low = 0, double high = 1) {
  detail::checked_finite("uniform", "the distance from low to high", high - low);
  if (low > high) detail::fail<ValueError>("uniform: needs low <= high, but got ", low, " and ", high);
  detail::fill_drawn(tensor, detail::UniformDraw{low, high});
}

/// Draws each element from a normal distribution.
template <FloatingTensor X>
void normal(X& tensor, double mean = 0, double deviation = 1) {
  detail::checked_finite("normal", "the mean", mean);
  detail::checked_not_negative("normal", "the deviation", deviation);
  detail::fill_drawn(tensor, detail::NormalDraw{mean, deviation});
}

/// Sets each element to `value`.
template <AnyTensor X>
void constant(X& tensor, Number auto value) {
  tensor.fill(value);
}

/// The gain that keeps the variance through a ReLU.
inline constexpr double relu_gain = 1.4142135623730951;

/// Variance gain^2 * 2 / (fan_in + fan_out) (Glorot and Bengio, 2010).
template <FloatingTensor X>
void xavier_normal(X& weight, double gain = 1) {
  const auto fans = detail::fans_of(weight);
  normal(weight, 0, gain * std::sqrt(2 / (fans.in + fans.out)));
}

/// Uniform, with the variance of xavier_normal.
template <FloatingTensor X>
void xavier_uniform(X& weight, double gain = 1) {
  const auto fans = detail::fans_of(weight);
  const double bound = gain * std::sqrt(6 / (fans.in + fans.out));
  uniform(weight, -bound, bound);
}

/// Variance gain^2 / fan_in (He, Zhang, Ren and Sun, 2015).
template <FloatingTensor X>
void kaiming_normal(X& weight, double gain = relu_gain) {
  normal(weight, 0, gain / std::sqrt(detail::fans_of(weight).in));
}

/// Uniform, with the variance of kaiming_normal.
template <FloatingTensor X>
void kaiming_uniform(X& weight, double gain = relu_gain) {
  const double bound = gain * std::sqrt(3 / detail::fans_of(weight).in);
  uniform(weight, -bound, bound);
}

}  // namespace nn::init

namespace detail {

template <FloatingTensor X, class Draw>
void fill_drawn(X& tensor, const Draw& draw) {
  // Whoever keeps a remote table draws its rows.
  if (RemoteMemory* const remote = RemoteMemory::of(value_of(tensor).array); remote != nullptr && is_parameter<X>) {
    return remote->draw(draw, next_random_call());
  }
  tensor.assign(tensor_like<X>({drawn<ElementOf<X>>(tensor.device(), tensor.dims(), draw)}));
}

/// How many inputs feed an output, and the reverse, for a weight [out, window..., in].
struct Fans {
  double in;
  double out;
};

template <AnyTensor X>
Fans fans_of(const X& weight) {
  static_assert(X::rank >= 2, "this initialiser needs a weight with output and input axes");
  return {static_cast<double>(weight.dims().product(1, X::rank)),
          static_cast<double>(weight.dims().product(0, X::rank - 1))};
}

/// What PyTorch's linear and convolution layers start from: uniform within 1 / sqrt(fan_in).
template <Floating T, AnyDevice Device>
SAMPAN_NOINLINE Value default_values(const Dims& dims, Index fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return {drawn<T>(Device{}, dims, UniformDraw{-bound, bound})};
}
SAMPAN_PREBUILT(Value default_values<float, Cpu>(const Dims&, Index));

template <FloatingTensor X>
auto default_weights(const Dims& dims, Index fan_in) {
  return tensor_like<X>(default_values<ElementOf<X>, DeviceOf<X>>(dims, fan_in));
}

/// A layer's size, given at run time, which must agree with its static one.
Index checked_layer_size(const char* layer, const char* role, Index declared, Index given);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/nn/impl/init.ipp>
#endif
