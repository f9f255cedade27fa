// The one-dimensional convolution layer.
#pragma once

#include <concepts>
#include <sampan/nn/conv.hpp>
#include <sampan/ops/conv1d.hpp>
#include <string>

namespace sampan {

/// As in `Window1d{.size = 3, .padding = 2, .dilation = 2}`.
struct Window1d {
  Index size = 1;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
};

/// A Window1d, or just its size.
template <class W>
concept Window1dOrSize = std::same_as<std::remove_cv_t<W>, Window1d> || std::integral<W>;

namespace diagnostic {
struct Conv1dInputChannels;
}

namespace nn {

/// [batch, length, In] to [batch, length', Out], as in `Conv1d<8, 32, 5>`. Weight and bias start as in Conv2d.
template <Index In, Index Out, Window1dOrSize auto W, AnyDevice Device = Cpu, Floating T = float>
class Conv1d {
 public:
  static constexpr Window1d window{W};

  /// [Out, taps, In / groups]. In files it has PyTorch's order, [Out, In / groups, taps].
  Parameter<Shape<Out, window.size, dyn>, T, Device> weight;
  Parameter<Shape<Out>, T, Device> bias;
  SAMPAN_MEMBERS(weight, bias)

  Conv1d()
    requires(In != dyn && Out != dyn)
      : Conv1d(In, Out) {}
  explicit Conv1d(ConvOptions options)
    requires(In != dyn && Out != dyn)
      : Conv1d(In, Out, options) {}
  /// For channel counts that are `dyn`.
  Conv1d(Index in, Index out, ConvOptions options = {}) : groups_(options.groups) {
    detail::check_conv_channels("Conv1d", {In, Out}, {in, out}, groups_);
    const Dims dims{out, window.size, in / groups_};
    weight = decltype(weight)(detail::default_weights<decltype(weight)>(dims, dims.product(1, 3)), {0, 2, 1});
    if (options.bias) bias = decltype(bias)(detail::default_weights<decltype(bias)>({out}, dims.product(1, 3)));
  }

  template <AnyTensor X>
  auto operator()(const X& x) const {
    using S = detail::ShapeOf<X>;
    detail::require_rank<diagnostic::ChannelsLastSignal, 3, X::rank>();
    detail::require_extent<diagnostic::Conv1dInputChannels, In, detail::extent_of<S, -1>>();
    constexpr detail::SlidingAxis axis{detail::extent_of<S, 1>, window.size, window.stride, window.padding,
                                       window.dilation};
    static_assert(detail::is_valid(axis), "size, stride and dilation must be positive, and padding not negative");
    static_assert(axis.input == dyn || detail::fits(axis),
                  "the window does not fit the signal; signals are [batch, length, channels]");
    return detail::tensor_like<X, Shape<detail::extent_of<S, 0>, axis.input == dyn ? dyn : axis.output(), Out>>(
        detail::value_of(conv1d(x, weight, bias, {window.stride, window.padding, window.dilation, groups_})));
  }

  std::string describe() const {
    return detail::text("Conv1d(", weight.dims()[2] * groups_, " -> ", weight.dims()[0], ", ", window.size, " taps)");
  }

 private:
  Index groups_;
};

}  // namespace nn
}  // namespace sampan
