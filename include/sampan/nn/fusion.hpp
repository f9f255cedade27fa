// The runs of layers that Sequential computes as one operation.
#pragma once

#include <sampan/nn/activations.hpp>
#include <sampan/nn/conv.hpp>
#include <sampan/nn/linear.hpp>
#include <sampan/nn/norm.hpp>
#include <sampan/nn/pool.hpp>
#include <sampan/ops/pooled_norm.hpp>
#include <utility>

namespace sampan::detail {

template <class>
inline constexpr bool is_linear = false;
template <Index In, Index Out, class Device, class T>
inline constexpr bool is_linear<nn::Linear<In, Out, Device, T>> = true;

template <class>
inline constexpr bool is_conv = false;
template <Index In, Index Out, auto W, class Device, class T>
inline constexpr bool is_conv<nn::Conv2d<In, Out, W, Device, T>> = true;

template <class>
inline constexpr bool is_batch_norm = false;
template <Index Channels, class Device, class T>
inline constexpr bool is_batch_norm<nn::BatchNorm<Channels, Device, T>> = true;

template <class>
inline constexpr bool is_max_pool = false;
template <auto W>
inline constexpr bool is_max_pool<nn::MaxPool2d<W>> = true;

template <class Layer>
inline constexpr bool is_clamp = OneOf<Layer, nn::Relu, nn::Relu6>;

/// The activation that `Layer` is, or none.
template <class Layer>
constexpr Clamp clamp_of() {
  if (std::same_as<Layer, nn::Relu>) return {.low = 0};
  if (std::same_as<Layer, nn::Relu6>) return {.low = 0, .high = 6};
  return {};
}

/// The result of a convolution and a batch norm, for another such pair: `tensor` may be yet to be normalised.
template <AnyTensor X>
struct Handed {
  X tensor;
  PendingNorm norm{};
};

template <class>
inline constexpr bool is_handed = false;
template <class X>
inline constexpr bool is_handed<Handed<X>> = true;

struct Fusion {
  template <class Layer>
  static constexpr bool takes_clamp = is_linear<Layer> || is_conv<Layer> || is_batch_norm<Layer>;

  template <class Layer, AnyTensor X>
  static auto with_clamp(const Layer& layer, const X& x, Clamp clamp) {
    if constexpr (is_linear<Layer>) {
      return apply_linear(x, layer.weight, layer.bias, clamp);
    } else if constexpr (is_conv<Layer>) {
      return tensor_like<X, typename Layer::template OutputShape<X>>(layer.prepare(x).run(clamp));
    } else {
      return layer.forward(x, clamp);
    }
  }

  /// Unless it `hands_on`, the result's tensor is finished.
  template <class Conv, class Norm, AnyTensor X>
  static auto conv_with_norm(const Conv& conv, const Norm& norm, const X& x, const PendingNorm& before, Clamp clamp,
                             bool hands_on) {
    Handed<Convolved<Conv, X>> result;
    result.tensor =
        tensor_like<Convolved<Conv, X>>(run(conv, norm, x, before, clamp, hands_on ? &result.norm : nullptr));
    return result;
  }

  template <class Conv, class Norm, auto W, AnyTensor X>
  static auto conv_with_norm_and_pool(const Conv& conv, const Norm& norm, const nn::MaxPool2d<W>& pool, const X& x,
                                      const PendingNorm& before, Clamp clamp) {
    if constexpr (std::same_as<DeviceOf<X>, Cpu>) {
      using Normalized = Convolved<Conv, X>;
      MaxPoolReader<ElementOf<X>> reader{{"max_pool2d", Pooling::max, complete_window(W, true)}};
      const Value y = run(conv, norm, x, before, clamp, &reader);
      return reader.has_pooled ? tensor_like<decltype(pool(Normalized{}))>(y) : pool(tensor_like<Normalized>(y));
    } else {
      return pool(conv_with_norm(conv, norm, x, before, clamp, false).tensor);
    }
  }

 private:
  template <class Conv, AnyTensor X>
  using Convolved = decltype(std::declval<const Conv&>()(std::declval<const X&>()));

  template <class Conv, class Norm, AnyTensor X, class Reader>
  static Value run(const Conv& conv, const Norm& norm, const X& x, const PendingNorm& before, Clamp clamp,
                   Reader* reader) {
    auto convolution = conv.prepare(x);
    convolution.operation.input_norm = before;
    return conv_batch_norm(std::move(convolution), norm.template state_for<Convolved<Conv, X>>(), clamp, reader);
  }
};

}  // namespace sampan::detail
