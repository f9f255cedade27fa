// Layer norm over the last axis.
#pragma once

#include <sampan/ops/linear.hpp>
#include <sampan/ops/ranges.hpp>
#include <utility>

namespace sampan {

namespace diagnostic {
struct LayerNormFeatures;
}

namespace detail::op {
template <Floating T, AnyDevice Device>
struct LayerNorm;
}  // namespace detail::op

/// Gives each row of x [..., features] mean 0 and variance 1, then applies weight and bias (or `{}`), both [features].
/// A constant row, however large, gives the bias. Here and in the other norms, values whose squares overflow give the
/// right result on the CPU, and NaN on a GPU. If their differences overflow too, the result can be infinite.
template <AnyTensor X, AnyTensor Weight, AnyTensor Bias = detail::NoBias<Weight>>
auto layer_norm(const X& x, const Weight& weight, const Bias& bias = {}, double epsilon = 1e-5) {
  constexpr Index features = detail::extent_of<detail::ShapeOf<Weight>, 0>;
  detail::require_extent<diagnostic::LayerNormFeatures, features, detail::extent_of<detail::ShapeOf<X>, -1>>();
  detail::require_vector_for<X, Weight, features>();
  detail::require_vector_for<X, Bias, features>();
  return detail::tensor_like<X>(
      detail::apply(detail::op::LayerNorm<detail::ElementOf<X>, detail::DeviceOf<X>>{epsilon},
                    {&detail::value_of(x), &detail::value_of(weight), &detail::optional_value_of(bias)}));
}

namespace detail::op {

/// Of x, the weight and the bias.
template <Floating T, AnyDevice Device>
struct LayerNorm {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "layer_norm";
  double epsilon;
  SAMPAN_ATTRIBUTES(epsilon)

  Array forward(ForwardStep& step) const {
    using C = Compute<T>;
    const auto device = step.device<Device>();
    const Array& x = step.input(0);
    const Index rows = x.dims().product(0, x.rank() - 1);
    const Index columns = step.input(1).size();
    if (x.dims().back() != columns)
      fail<ShapeError>("layer_norm: needs ", columns, " features on the last axis, but the input is ", x.dims());
    checked_not_negative(name, "epsilon", epsilon);
    const Array input = contiguous<T>(device, x);
    const Array scale = contiguous<C>(device, step.input(1));
    const Array shift = checked_vector<C>(device, name, "bias", step.input(2), columns);
    const Array statistics = allocate<C>(device, {2, rows});  // the mean, then the inverse deviation
    Array y = allocate<T>(device, x.dims());
    launch(device, LayerNormForward<T>{rows, columns, epsilon, input.data<T>(), scale.data<C>(), shift.data<C>(),
                                       statistics.data<C>(), statistics.data<C>() + rows, y.data<T>()});
    step.keep({&input, &scale, &statistics});
    return y;
  }

  void backward(BackwardStep& step) const {
    using C = Compute<T>;
    const auto device = step.device<Device>();
    const Index rows = step.kept(2).dims()[1];
    const Index columns = step.kept(1).size();
    Array dx = step.wants(0) ? allocate<T>(device, step.dims(0)) : Array{};
    Array dweight = allocate<C>(device, {columns});
    Array dbias = allocate<C>(device, {columns});
    // In a residual branch x already has a gradient, and adding it here saves a pass.
    const Array other_dx = step.wants(0) ? contiguous<T>(device, std::exchange(step.total(0), {})) : Array{};
    launch(device, LayerNormBackward<T>{rows, columns, step.kept(0).data<T>(), step.gradient().data<T>(),
                                        step.kept(1).data<C>(), step.kept(2).data<C>(), step.kept(2).data<C>() + rows,
                                        dx.data<T>(), dweight.data<C>(), dbias.data<C>(), other_dx.data<T>()});
    if (step.wants(0)) step.give(0, std::move(dx));
    if (step.wants(1)) step.give(1, std::move(dweight));
    if (step.wants(2)) step.give(2, std::move(dbias));
  }
};

}  // namespace detail::op

namespace detail {
SAMPAN_OPERATION(op::LayerNorm<float, Cpu>);
}  // namespace detail
}  // namespace sampan
