// The transposed convolution layer.
#pragma once

#include <sampan/nn/conv.hpp>
#include <sampan/ops/conv_transpose.hpp>
#include <string>

namespace sampan {

/// The Window of the convolution that is to be undone, and what its stride has dropped of the image.
struct TransposedWindow {
  Size2d size = 1;
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  Size2d output_padding = 0;  ///< less than the stride
};

namespace nn {

/// [batch, height, width, In] to a larger [batch, height', width', Out]. With
/// `TransposedWindow{.size = 2, .stride = 2}`, it doubles height and width. Weight and bias start as in PyTorch.
template <Index In, Index Out, TransposedWindow W, AnyDevice Device = Cpu, Floating T = float>
class ConvTranspose2d {
 public:
  /// [In, rows, columns, Out / groups]. In files it has PyTorch's order, [In, Out / groups, rows, columns].
  Parameter<Shape<In, W.size.rows, W.size.columns, dyn>, T, Device> weight;
  Parameter<Shape<Out>, T, Device> bias;
  SAMPAN_MEMBERS(weight, bias)

  ConvTranspose2d()
    requires(In != dyn && Out != dyn)
      : ConvTranspose2d(In, Out) {}
  explicit ConvTranspose2d(ConvOptions options)
    requires(In != dyn && Out != dyn)
      : ConvTranspose2d(In, Out, options) {}
  /// For channel counts that are `dyn`.
  ConvTranspose2d(Index in, Index out, ConvOptions options = {}) : groups_(options.groups) {
    detail::check_conv_channels("ConvTranspose2d", {In, Out}, {in, out}, groups_);
    const Dims dims{in, W.size.rows, W.size.columns, out / groups_};
    weight = decltype(weight)(detail::default_weights<decltype(weight)>(dims, dims.product(1, 4)), {0, 3, 1, 2});
    if (options.bias) bias = decltype(bias)(detail::default_weights<decltype(bias)>({out}, dims.product(1, 4)));
  }

  template <AnyTensor X>
  auto operator()(const X& x) const {
    using S = detail::ShapeOf<X>;
    const auto y = conv_transpose2d(x, weight, bias, {W.stride, W.padding, W.dilation, groups_, W.output_padding});
    constexpr Index rows = grown(detail::along_rows(window, detail::extent_of<S, 1>), W.output_padding.rows);
    constexpr Index columns = grown(detail::along_columns(window, detail::extent_of<S, 2>), W.output_padding.columns);
    return detail::tensor_like<X, Shape<detail::extent_of<S, 0>, rows, columns, Out>>(detail::value_of(y));
  }

  std::string describe() const {
    return detail::text("ConvTranspose2d(", weight.dims()[0], " -> ", weight.dims()[3] * groups_, ", ",
                        detail::describe_window(window), ")");
  }

 private:
  static constexpr Window window{W.size, W.stride, W.padding, W.dilation};

  static constexpr Index grown(const detail::SlidingAxis& axis, Index output_padding) {
    return axis.input == dyn ? dyn : detail::reversed(axis, output_padding).input;
  }

  Index groups_;
};

}  // namespace nn
}  // namespace sampan
