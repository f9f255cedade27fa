// The convolution layer.
#pragma once

#include <sampan/nn/init.hpp>
#include <sampan/ops/conv.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan {
namespace detail {

struct Fusion;

std::string describe_window(const Window& window);

struct ChannelCounts {
  Index in;
  Index out;
};

void check_conv_channels(const char* layer, ChannelCounts declared, ChannelCounts given, Index groups);

}  // namespace detail

namespace nn {

/// Options of the convolution layers.
struct ConvOptions {
  Index groups = 1;  ///< as many as there are input channels makes it depthwise
  bool bias = true;
};

/// [batch, height, width, In] to [batch, height', width', Out], as in `Conv2d<3, 32, 5>` or
/// `Conv2d<3, 32, Window{.size = 3, .stride = 2, .padding = 1}>`. Weight and bias start uniform within 1 /
/// sqrt(fan_in).
template <Index In, Index Out, WindowOrSize auto W, AnyDevice Device = Cpu, Floating T = float>
class Conv2d {
 public:
  static constexpr Window window = detail::complete_window(W, false);

  /// [Out, rows, columns, In / groups]. In files it has PyTorch's order, [Out, In / groups, rows, columns].
  Parameter<Shape<Out, window.size.rows, window.size.columns, dyn>, T, Device> weight;
  Parameter<Shape<Out>, T, Device> bias;
  SAMPAN_MEMBERS(weight, bias)

  Conv2d()
    requires(In != dyn && Out != dyn)
      : Conv2d(In, Out) {}
  explicit Conv2d(ConvOptions options)
    requires(In != dyn && Out != dyn)
      : Conv2d(In, Out, options) {}
  /// For channel counts that are `dyn`.
  Conv2d(Index in, Index out, ConvOptions options = {}) : groups_(options.groups) {
    detail::check_conv_channels("Conv2d", {In, Out}, {in, out}, groups_);
    const Dims dims{out, window.size.rows, window.size.columns, in / groups_};
    weight = decltype(weight)(detail::default_weights<decltype(weight)>(dims, dims.product(1, 4)), {0, 3, 1, 2});
    if (options.bias) bias = decltype(bias)(detail::default_weights<decltype(bias)>({out}, dims.product(1, 4)));
  }

  template <AnyTensor X>
  auto operator()(const X& x) const {
    return detail::tensor_like<X, OutputShape<X>>(prepare(x).run({}));
  }

  Index groups() const { return groups_; }

  /// See nn::prepare_for_inference.
  void prepare_for_inference() {
    if constexpr (std::same_as<Device, Cpu>)
      packed_ = detail::PackedWeight::of<T>(detail::value_of(weight).array, groups_);
  }

  std::string describe() const {
    return detail::text("Conv2d(", weight.dims()[3] * groups_, " -> ", weight.dims()[0], ", ",
                        detail::describe_window(window), groups_ > 1 ? detail::text(", ", groups_, " groups)") : ")");
  }

 private:
  template <AnyTensor X>
  using OutputShape = detail::ShapeFrom<detail::SlidRule<detail::ShapeOf<X>, window, Out>>;

  template <AnyTensor X>
  auto prepare(const X& x) const {
    detail::require_extent<diagnostic::Conv2dInputChannels, In, detail::extent_of<detail::ShapeOf<X>, -1>>();
    auto convolution =
        detail::prepare_convolution(x, weight, bias, {window.stride, window.padding, window.dilation, groups_});
    convolution.operation.packed = &packed_;
    return convolution;
  }

  Index groups_;
  detail::PackedWeight packed_;

  friend detail::Fusion;
};

}  // namespace nn
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/nn/impl/conv.ipp>
#endif
