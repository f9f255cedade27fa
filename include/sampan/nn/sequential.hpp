// Layers in a row.
#pragma once

#include <concepts>
#include <cstddef>
#include <sampan/nn/fusion.hpp>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace sampan::nn {

/// Feeds each layer's output to the next. A layer is any module, or any lambda without captures. They are named 0,
/// 1, 2 and so on, as in PyTorch. These neighbours are computed as one operation, with the same results
/// up to rounding: Conv2d + BatchNorm; Linear, Conv2d, BatchNorm or that pair + Relu or Relu6; and a MaxPool2d after
/// that pair.
///
/// In eval mode under NoGrad, a batch norm is folded into its convolution. On the CPU in float or double, a pair that
/// follows another normalises its input as it reads it, so training keeps one activation for each pair, not two. A
/// MaxPool2d is taken in only if its windows tile the image; of two values that the norm rounds alike, it then gives
/// the gradient to the one that was higher before rounding.
template <Module... Layers>
class Sequential {
 public:
  // Braces make the layers draw their initial values in order under every standard library.
  Sequential()
    requires(std::default_initializable<Layers> && ...)
      : layers_{Layers{}...} {}
  explicit(sizeof...(Layers) == 1) Sequential(Layers... layers)
    requires(sizeof...(Layers) > 0)
      : layers_{std::move(layers)...} {}

  template <class Input>
  auto operator()(const Input& x) const {
    return run_from<0>(x);
  }

  template <std::size_t Position>
  auto& layer() {
    return std::get<Position>(layers_);
  }
  template <std::size_t Position>
  const auto& layer() const {
    return std::get<Position>(layers_);
  }

  auto& sampan_members() { return layers_; }
  const auto& sampan_members() const { return layers_; }
  static constexpr std::string_view sampan_member_names() { return {}; }

 private:
  /// Looking up to three places past the end is allowed.
  template <std::size_t Position>
  using LayerAt = std::remove_cvref_t<std::tuple_element_t<Position, std::tuple<Layers..., void, void, void, void>>>;

  template <std::size_t At>
  static constexpr bool starts_conv_with_norm = detail::is_conv<LayerAt<At>> && detail::is_batch_norm<LayerAt<At + 1>>;

  /// `Next` is the position after the activation.
  template <std::size_t At, std::size_t Next, class Input>
  auto run_conv_with_norm(const Input& x) const {
    const auto run = [&](const auto& tensor, const detail::PendingNorm& before) {
      using detail::Fusion;
      constexpr detail::Clamp clamp = detail::clamp_of<LayerAt<At + 2>>();
      if constexpr (detail::is_max_pool<LayerAt<Next>>) {
        return Fusion::conv_with_norm_and_pool(layer<At>(), layer<At + 1>(), layer<Next>(), tensor, before, clamp);
      } else if constexpr (starts_conv_with_norm<Next>) {
        return Fusion::conv_with_norm(layer<At>(), layer<At + 1>(), tensor, before, clamp, true);
      } else {
        return Fusion::conv_with_norm(layer<At>(), layer<At + 1>(), tensor, before, clamp, false).tensor;
      }
    };
    if constexpr (detail::is_handed<Input>) {
      return run(x.tensor, x.norm);
    } else {
      return run(x, {});
    }
  }

  /// Lets go of an activation once the next one is there, so that inference holds two at a time, not all of them.
  template <std::size_t At, class Spent, class Output>
  auto hand_on([[maybe_unused]] Spent&& spent, Output&& output) const {
    if constexpr ((AnyTensor<Spent> || detail::is_handed<Spent>)&&!std::is_const_v<Spent>) spent = Spent{};
    return run_from<At>(std::forward<Output>(output));
  }

  template <std::size_t At, class Input>
  auto run_from(Input&& x) const {
    using detail::Fusion;
    if constexpr (At == sizeof...(Layers)) {
      return std::forward<Input>(x);
    } else if constexpr (starts_conv_with_norm<At>) {
      constexpr std::size_t next = At + (detail::is_clamp<LayerAt<At + 2>> ? 3 : 2);
      constexpr std::size_t after = next + (detail::is_max_pool<LayerAt<next>> ? 1 : 0);
      return hand_on<after>(std::forward<Input>(x), run_conv_with_norm<At, next>(x));
    } else if constexpr (Fusion::takes_clamp<LayerAt<At>> && detail::is_clamp<LayerAt<At + 1>>) {
      return hand_on<At + 2>(std::forward<Input>(x),
                             Fusion::with_clamp(layer<At>(), x, detail::clamp_of<LayerAt<At + 1>>()));
    } else {
      return hand_on<At + 1>(std::forward<Input>(x), layer<At>()(std::as_const(x)));
    }
  }

  std::tuple<Layers...> layers_;
};

template <class... Layers>
Sequential(Layers...) -> Sequential<Layers...>;

/// What a Sequential of these layers would give, fused in the same way, for layers that are members with names of
/// their own: `nn::chain(x, conv, norm, nn::Relu{})`.
template <class Input, Module First, Module... Rest>
auto chain(const Input& x, const First& first, const Rest&... rest) {
  return Sequential<const First&, const Rest&...>(first, rest...)(x);
}

}  // namespace sampan::nn
