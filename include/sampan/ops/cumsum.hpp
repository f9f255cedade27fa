// Cumulative sums.
#pragma once

#include <sampan/engine/functors/along_axis.hpp>
#include <sampan/ops/reduce.hpp>

namespace sampan {
namespace detail::op {
template <Element T, AnyDevice Device>
struct CumulativeSum;
}  // namespace detail::op

/// Each element plus all before it along an axis. Integer and bool tensors give int64, exactly up to 2^53.
template <int Axis, AnyTensor X>
auto cumsum(const X& x) {
  using S = detail::ShapeOf<X>;
  using T = detail::ElementOf<X>;
  return detail::make_tensor<S, detail::SumOf<T>, detail::DeviceOf<X>>(detail::apply(
      detail::op::CumulativeSum<T, detail::DeviceOf<X>>{detail::resolve_axis<S, Axis>()}, {&detail::value_of(x)}));
}

namespace detail {

template <Element Out, Element T, AnyDevice Device>
Array running_sums(Device device, const Array& x, int axis, bool from_the_end) {
  using C = std::conditional_t<Floating<T>, Compute<T>, double>;
  constexpr Index strip = std::same_as<Device, Cpu> ? 32 : 1;  // a core takes whole cache lines
  const Array wide = converted<C, T>(device, x);
  const Array y = allocate<C>(device, x.dims());
  const Index extent = x.dims()[axis];
  const Index inner = x.dims().product(axis + 1, x.rank());
  const functor::RunningSum<C, strip> sums{
      x.dims().product(0, axis), extent, inner, from_the_end, wide.data<C>(), y.data<C>()};
  launch(device,
         RowWise<double, functor::RunningSum<C, strip>>{sums, sums.rows(), divide_up(inner, strip),
                                                        extent * (inner == 1 ? strip : std::min(inner, strip))});
  return converted<Out, C>(device, y);
}

namespace op {

template <Element T, AnyDevice Device>
struct CumulativeSum {
  using Result = ResultType<SumOf<T>, Device>;
  static constexpr const char* name = "cumsum";
  int axis;
  SAMPAN_ATTRIBUTES(axis)

  Array forward(ForwardStep& step) const {
    return running_sums<SumOf<T>, T>(step.device<Device>(), step.input(0), axis, false);
  }

  void backward(BackwardStep& step) const {
    step.give(0, running_sums<T, T>(step.device<Device>(), step.gradient(), axis, true));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::CumulativeSum<float, Cpu>);

}  // namespace detail
}  // namespace sampan
