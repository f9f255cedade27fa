// x W^T + b, with an activation in the same pass.
#pragma once

#include <sampan/engine/functors/activations.hpp>
#include <sampan/ops/product.hpp>
#include <sampan/tensor/tensor.hpp>

namespace sampan {

namespace diagnostic {
struct LinearInputFeatures;
struct LinearWeight;
struct Bias;
}  // namespace diagnostic

namespace detail {

/// The gradient in front of a fused activation, given the activation's output.
template <Floating T, AnyDevice Device>
Array before_clamp(Device device, Clamp clamp, const Array& y, const Array& dy) {
  if (clamp.is_identity()) return dy;
  return map<T>(device, dy.dims(), functor::Backward<functor::Rectify>{{clamp}}, y, dy);
}

/// Contiguous, or absent. It has one value for each of `count` outputs.
template <Floating T, AnyDevice Device>
Array checked_vector(Device device, const char* operation, const char* role, const Array& vector, Index count) {
  if (vector.defined() && vector.dims() != Dims{count}) {
    fail<ShapeError>(operation, ": the ", role, " must be ", Dims{count}, ", but it is ", vector.dims());
  }
  return contiguous<T>(device, vector);
}

template <AnyTensor X, AnyTensor Vector, Index Count>
constexpr void require_vector_for() {
  require_weight_for<X, Vector>();
  require_shapes<diagnostic::Bias, Shape<Count>, ShapeOf<Vector>>();
}

/// The type of an optional per-output operand; `{}` leaves it out.
template <AnyTensor Weight>
using NoBias = Tensor<Shape<dyn>, ElementOf<Weight>, DeviceOf<Weight>>;

template <Floating T, AnyDevice Device>
Value linear_value(const Value& x, const Value& weight, const Value& bias, Clamp clamp) {
  using C = Compute<T>;
  const Device device = device_of<Device>("linear", x.array, weight.array, bias.array);
  const Index outputs = weight.dims()[0];
  if (x.dims().back() != weight.dims()[1]) {
    fail<ShapeError>("linear: needs ", weight.dims()[1], " features on the last axis, but the input is ", x.dims());
  }
  const Array rows = as_rows<T>(device, x.array);
  const Array matrix = converted<T, C>(device, weight.array);
  const Array y = product<T>(device, rows, transposed(matrix),
                             checked_vector<C>(device, "linear", "bias", bias.array, outputs), clamp);
  return record<T, Device>(
      "linear", y.reshaped(x.dims().with(x.array.rank() - 1, outputs)), {&x, &weight, &bias},
      {keep_if(weight.requires_grad(), rows), keep_if(x.requires_grad(), matrix), keep_if(!clamp.is_identity(), y)},
      [=, dims = x.dims()](BackwardStep& step) {
        const Array dy = before_clamp<T>(device, clamp, step.kept(2), as_rows<T>(device, step.gradient()));
        if (step.wants(0)) step.give(0, product<T>(device, dy, step.kept(1)).reshaped(dims));
        if (step.wants(1)) step.give(1, product<T, C>(device, transposed(dy), step.kept(0)));
        if (step.wants(2)) step.give(2, sum_to<T, C>(device, dy, {outputs}));
      });
}

template <AnyTensor X, AnyTensor Weight, AnyTensor Bias>
auto apply_linear(const X& x, const Weight& weight, const Bias& bias, Clamp clamp) {
  using W = ShapeOf<Weight>;
  require_weight_for<X, Weight>();
  require_rank<diagnostic::LinearWeight, 2, W::rank>();
  require_extent<diagnostic::LinearInputFeatures, extent_of<W, 1>, extent_of<ShapeOf<X>, -1>>();
  require_vector_for<X, Bias, extent_of<W, 0>>();
  return tensor_like<X, WithExtent<ShapeOf<X>, -1, extent_of<W, 0>>>(
      linear_value<ElementOf<X>, DeviceOf<X>>(value_of(x), value_of(weight), optional_value_of(bias), clamp));
}

}  // namespace detail

/// x [..., in] times the transpose of weight [out, in], plus bias [out].
template <AnyTensor X, AnyTensor Weight, AnyTensor Bias = detail::NoBias<Weight>>
auto linear(const X& x, const Weight& weight, const Bias& bias = {}) {
  return detail::apply_linear(x, weight, bias, {});
}

}  // namespace sampan
