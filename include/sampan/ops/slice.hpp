// Views of part of an axis.
#pragma once

#include <sampan/ops/reshape.hpp>

namespace sampan {
namespace detail::op {
template <Element T, AnyDevice Device>
struct Slice;
}  // namespace detail::op

/// Positions start, start + step, ... below `stop` of an axis. Negative ones count from its end. Bounds outside the
/// axis are refused, not clipped.
template <int Axis, AnyTensor X>
auto slice(const X& x, Index start, Index stop, Index step = 1) {
  using S = detail::ShapeOf<X>;
  return detail::tensor_like<X, detail::WithExtent<S, Axis, dyn>>(detail::apply(
      detail::op::Slice<detail::ElementOf<X>, detail::DeviceOf<X>>{detail::resolve_axis<S, Axis>(), start, stop, step},
      {&detail::value_of(x)}));
}

/// The same with bounds that the compiler knows, so that the extent stays static.
template <int Axis, Index Start, Index Stop, AnyTensor X>
auto slice(const X& x) {
  using S = detail::ShapeOf<X>;
  static_assert(
      0 <= Start && Start <= Stop && (detail::extent_of<S, Axis> == dyn || Stop <= detail::extent_of<S, Axis>),
      "the slice does not lie within the axis");
  return detail::tensor_like<X, detail::WithExtent<S, Axis, Stop - Start>>(
      detail::value_of(slice<Axis>(x, Start, Stop)));
}

/// One position of an axis, without that axis. A negative one counts from its end.
template <int Axis, AnyTensor X>
auto select(const X& x, Index position) {
  const Index extent = x.template extent<Axis>();
  if (position < -extent || position >= extent) {
    detail::fail<ValueError>("select: position ", position, " is outside axis ", Axis, " of ", x.dims());
  }
  const Index first = position < 0 ? position + extent : position;
  return squeeze<Axis>(slice<Axis>(x, first, first + 1));
}

namespace detail::op {

template <Element T, AnyDevice Device>
struct Slice {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "slice";
  int axis;
  Index start;
  Index stop;
  Index stride;
  SAMPAN_ATTRIBUTES(axis, start, stop, stride)

  Array view_of(const Array& x) const {
    const Index extent = x.dims()[axis];
    const Index first = start < 0 ? start + extent : start;
    const Index end = stop < 0 ? stop + extent : stop;
    if (first < 0 || end < first || end > extent || stride < 1) {
      fail<ValueError>("slice: from ", start, " to ", stop, " in steps of ", stride, " does not lie within axis ", axis,
                       " of ", x.dims());
    }
    const Index count = end == first ? 0 : (end - first - 1) / stride + 1;
    return x.sliced(axis, first, count, count > 1 ? stride : 1);
  }

  Array forward(ForwardStep& step) const { return view_of(step.input(0)); }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    if (step.gradient().dims() == step.dims(0)) return step.give(0, step.gradient());
    // Adding in place touches only the slice, so many slices of one tensor cost no more than the whole.
    if (Array& total = step.total(0); total.defined()) {
      if (!total.is_exclusive()) total = map<T>(device, total.dims(), functor::Identity{}, total);
      const Array part = view_of(total);
      Mapper<Compute<T>, T, T, T>::into(device, part, functor::Add{}, part, step.gradient());
      return;
    }
    Array dx = zeros<T>(device, step.dims(0));
    copy_into<T>(device, view_of(dx), step.gradient());
    step.give(0, std::move(dx));
  }
};

}  // namespace detail::op

namespace detail {
SAMPAN_OPERATION(op::Slice<float, Cpu>);
}  // namespace detail
}  // namespace sampan
