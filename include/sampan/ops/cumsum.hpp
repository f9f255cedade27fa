// Cumulative sums.
#pragma once

#include <sampan/engine/functors/along_axis.hpp>
#include <sampan/ops/reduce.hpp>

namespace sampan {
namespace detail {

/// Sums in double, since the rounding errors of a long run would pile up.
template <Element Out, Element T, AnyDevice Device>
Array running_sums(Device device, const Array& x, int axis, bool from_the_end) {
  const Array wide = converted<double, T>(device, x);
  const Array y = allocate<double>(device, x.dims());
  const Index extent = x.dims()[axis];
  const Index inner = x.dims().product(axis + 1, x.rank());
  launch(device, RowWise<double, functor::RunningSum<double>>{
                     {extent, inner, from_the_end, wide.data<double>(), y.data<double>()},
                     x.dims().product(0, axis),
                     inner,
                     extent});
  return converted<Out, double>(device, y);
}

template <Element T, AnyDevice Device>
Value cumsum_value(const Value& x, int axis) {
  const Device device = device_of<Device>("cumsum", x.array);
  return record<SumOf<T>, Device>(
      "cumsum", running_sums<SumOf<T>, T>(device, x.array, axis, false), {&x}, {},
      [=](auto& step) { step.give(0, running_sums<T, T>(device, step.gradient(), axis, true)); });
}

}  // namespace detail

/// Each element plus all before it along an axis. Integer and bool tensors give int64, exactly up to 2^53.
template <int Axis, AnyTensor X>
auto cumsum(const X& x) {
  using S = detail::ShapeOf<X>;
  using T = detail::ElementOf<X>;
  return detail::make_tensor<S, detail::SumOf<T>, detail::DeviceOf<X>>(
      detail::cumsum_value<T, detail::DeviceOf<X>>(detail::value_of(x), detail::resolve_axis<S, Axis>()));
}

}  // namespace sampan
