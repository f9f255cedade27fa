// Convolution, batch norm and a rectifier that is chosen at run time: the unit of MobileNet and of SSD's extra layers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/nn/fusion.hpp>
#include <utility>

namespace sampan {
namespace models {

/// The activation after each batch norm. An `unstated` one is ReLU, but refuses weights that may be for the other.
enum class Rectifier : std::uint8_t { relu, relu6, unstated };

/// [batch, height, width, channels]
template <Floating T = float, AnyDevice Device = Cpu>
using FeatureMap = Tensor<Shape<dyn, dyn, dyn, dyn>, T, Device>;

}  // namespace models

namespace detail {

template <AnyDevice Device, Floating P>
using Conv1x1 = nn::Conv2d<dyn, dyn, 1, Device, P>;
template <Index Stride, AnyDevice Device, Floating P>
using Conv3x3 = nn::Conv2d<dyn, dyn, Window{.size = 3, .stride = Stride, .padding = 1}, Device, P>;

/// Without a bias, since batch norm follows; uniform within sqrt(6 / fan_in).
template <class Conv>
Conv conv_before_norm(Index in, Index out, Index groups = 1) {
  Conv conv(in, out, {.groups = groups, .bias = false});
  nn::init::kaiming_uniform(conv.weight);
  return conv;
}

/// An activation on its way through such units. Each is let go of once the next is there.
template <Floating T, AnyDevice Device>
class ConvNormChain {
 public:
  ConvNormChain(models::FeatureMap<T, Device> x, models::Rectifier rectifier)
      : x_{std::move(x)},
        clamp_(rectifier == models::Rectifier::relu6 ? clamp_of<nn::Relu6>() : clamp_of<nn::Relu>()) {}

  /// `result()` may be called only after a unit that `is_read`.
  template <class Conv, class Norm>
  void apply(const Conv& conv, const Norm& norm, bool is_read = false) {
    auto next = Fusion::conv_with_norm(conv, norm, x_.tensor, x_.norm, clamp_, !is_read);
    x_ = {next.tensor, std::move(next.norm)};
  }

  const models::FeatureMap<T, Device>& result() const { return x_.tensor; }

 private:
  Handed<models::FeatureMap<T, Device>> x_;
  Clamp clamp_;
};

/// A channel count under a width factor: rounded down, but at least one.
Index widened(Index channels, double width);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/models/ssd/impl/conv_norm.ipp>
#endif
