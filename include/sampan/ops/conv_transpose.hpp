// Transposed convolution: a convolution's backward pass, run forward.
#pragma once

#include <sampan/ops/conv.hpp>

namespace sampan {

/// Options of conv_transpose2d.
struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;  ///< is cut from both ends of the output
  Size2d dilation = 1;
  Index groups = 1;
  Size2d output_padding = 0;  ///< is added to one end of it; less than the stride
};

namespace diagnostic {
struct ConvTranspose2dInputChannels;
}

namespace detail::op {
template <Floating T, AnyDevice Device>
struct ConvTranspose2d;
}  // namespace detail::op

/// x is [batch, height, width, in], weight is [in, rows, columns, out / groups], and bias is [out] or `{}`.
template <AnyTensor X, AnyTensor Weight, AnyTensor Bias = detail::NoBias<Weight>>
auto conv_transpose2d(const X& x, const Weight& weight, const Bias& bias = {},
                      const ConvTranspose2dOptions& options = {}) {
  using S = detail::ShapeOf<X>;
  detail::require_weight_for<X, Weight>();
  detail::require_rank<diagnostic::ChannelsLastImage, 4, X::rank>();
  detail::require_rank<diagnostic::Conv2dWeight, 4, Weight::rank>();
  detail::require_extent<diagnostic::ConvTranspose2dInputChannels, detail::extent_of<detail::ShapeOf<Weight>, 0>,
                         detail::extent_of<S, -1>>();
  detail::require_vector_for<X, Bias, dyn>();
  return detail::tensor_like<X, Shape<detail::extent_of<S, 0>, dyn, dyn, dyn>>(
      detail::apply(detail::op::ConvTranspose2d<detail::ElementOf<X>, detail::DeviceOf<X>>{options},
                    {&detail::value_of(x), &detail::value_of(weight), &detail::optional_value_of(bias)}));
}

namespace detail {

/// The axis of the convolution that makes `axis.input` positions of the transposed one's output.
constexpr SlidingAxis reversed(SlidingAxis axis, Index output_padding) {
  axis.input = (axis.input - 1) * axis.stride - 2 * axis.padding + axis.span() + output_padding;
  return axis;
}

ConvGeometry reversed_geometry(const Dims& x, const Dims& weight, const ConvTranspose2dOptions& options);

namespace op {

/// Of x, the weight and the bias.
template <Floating T, AnyDevice Device>
struct ConvTranspose2d {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "conv_transpose2d";
  ConvTranspose2dOptions options;
  SAMPAN_ATTRIBUTES(options.stride.rows, options.stride.columns, options.padding.rows, options.padding.columns,
                    options.dilation.rows, options.dilation.columns, options.groups, options.output_padding.rows,
                    options.output_padding.columns)
  ConvGeometry geometry{};  ///< forward sets it

  Array forward(ForwardStep& step) {
    using C = Compute<T>;
    const auto device = step.device<Device>();
    geometry = reversed_geometry(step.input(0).dims(), step.input(1).dims(), options);
    const Array shift = checked_vector<C>(device, name, "bias", step.input(2), geometry.in_channels);
    const Array input = contiguous<T>(device, step.input(0));
    const Array filters = converted<T, C>(device, step.input(1));
    Array y = allocate<T>(device, {geometry.batch, geometry.rows.input, geometry.columns.input, geometry.in_channels});
    launch(device, ConvBackwardInput<T>{geometry, input.data<T>(), filters.data<T>(), y.data<T>()});
    if (shift.defined()) Mapper<C, T, T, C>::into(device, y, functor::Add{}, y, shift);
    step.keep({keep_if(step.wants(1), input), keep_if(step.wants(0), filters)});
    return y;
  }

  void backward(BackwardStep& step) const {
    using C = Compute<T>;
    const auto device = step.device<Device>();
    const Array& dy = step.gradient();
    if (step.wants(0)) {
      Array dx = allocate<T>(device, step.dims(0));
      launch(device, ConvForward<T>{
                         .geometry = geometry, .x = dy.data<T>(), .weight = step.kept(1).data<T>(), .y = dx.data<T>()});
      step.give(0, std::move(dx));
    }
    if (step.wants(1)) {
      Array dweight = allocate<C>(device, step.dims(1));
      launch(device, ConvBackwardWeight<T>{geometry, dy.data<T>(), step.kept(0).data<T>(), dweight.data<C>()});
      step.give(1, std::move(dweight));
    }
    if (step.wants(2)) step.give(2, sum_to<T, C>(device, dy, step.dims(2)));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::ConvTranspose2d<float, Cpu>);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/conv_transpose.ipp>
#endif
