// Reductions. `sum(x)` covers every axis, `sum<0, -1>(x)` those named, and `sum<1>(x, keep_axes)` leaves them in
// place with an extent of one.
#pragma once

#include <cstdint>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/compare.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/math.hpp>

namespace sampan {

/// Asks a reduction to leave its axes in place, so that the result broadcasts against the input.
struct KeepAxes {};
/// As in `sum<1>(x, keep_axes)`.
inline constexpr KeepAxes keep_axes{};
/// The default: a reduction removes its axes.
struct DropAxes {};

/// Whether a reduction keeps its axes or removes them.
template <class K>
concept AxesOption = detail::OneOf<K, KeepAxes, DropAxes>;

namespace detail {

template <class S, class Keep, int... Axes>
struct ReduceRule {
  static constexpr AxisSet axes =
      sizeof...(Axes) == 0 ? (1U << S::rank) - 1 : ((1U << resolve_axis<S, Axes>()) | ... | 0U);
  static_assert(sizeof...(Axes) == 0 || ((1U << resolve_axis<S, Axes>()) + ... + 0U) == axes, "an axis is named twice");

  static constexpr Dims result(const Dims& input) {
    if (std::same_as<Keep, KeepAxes>) return collapsed(input, axes);
    Dims remaining;
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (!has_axis(axes, axis)) remaining.push_back(input[axis]);
    }
    return remaining;
  }
  static constexpr Dims dims() { return result(S::dims()); }
};

/// How many elements go into each result.
constexpr Index reduced_count(const Dims& dims, AxisSet axes) {
  Index count = 1;
  for (int axis = 0; axis < dims.rank(); ++axis) count *= has_axis(axes, axis) ? dims[axis] : 1;
  return count;
}

/// Integers and truth values are summed as int64.
template <Element T>
using SumOf = std::conditional_t<Floating<T>, T, std::int64_t>;

/// The sum, times `factor` before it is rounded.
template <Element T, AnyDevice Device>
Value sum_value(const Value& x, AxisSet axes, const Dims& result, Compute<T> factor) {
  using C = Compute<T>;
  const Device device = device_of<Device>("sum", x.array);
  const Array total = reduce<SumReducer, T>(device, x.array, axes);
  const Array y = factor == 1
                      ? converted<SumOf<T>, C>(device, total)
                      : Mapper<C, SumOf<T>, C>::make(device, total.dims(), functor::Affine<C>{factor, 0}, total);
  return record<SumOf<T>, Device>("sum", y.reshaped(result), {&x}, {}, [=, dims = x.dims()](auto& step) {
    Array dy = step.gradient().reshaped(collapsed(dims, axes));
    if (factor != 1) dy = map<T>(device, dy.dims(), functor::Affine<C>{factor, 0}, dy);
    step.give(0, dy.broadcast(dims));
  });
}

template <class Reducer, Element T, AnyDevice Device>
Value extreme_value(const char* operation, const Value& x, AxisSet axes, const Dims& result) {
  using C = Compute<T>;
  if (reduced_count(x.dims(), axes) == 0)
    fail<ShapeError>(operation, ": ", x.dims(), " has no elements to choose from");
  const Device device = device_of<Device>(operation, x.array);
  const Array y = converted<T, C>(device, reduce<Reducer, T>(device, x.array, axes));
  return record<T, Device>(operation, y.reshaped(result), {&x}, {&x.array, &y}, [=](auto& step) {
    const Array& input = step.kept(0);
    const Array& best = step.kept(1);
    const Array winners = Mapper<C, C, T, T>::make(device, input.dims(), functor::Equality<true>{}, input, best);
    const Array shares =
        Mapper<C, C, T, C>::make(device, best.dims(), functor::Divide{}, step.gradient().reshaped(best.dims()),
                                 reduce<SumReducer, C>(device, winners, axes));
    step.give(0, Mapper<C, T, C, C>::make(device, input.dims(), functor::Multiply{}, winners, shares));
  });
}

template <class Reducer, class Rule, AnyTensor X>
auto apply_extreme(const char* operation, const X& x) {
  return tensor_like<X, ShapeFrom<Rule>>(
      extreme_value<Reducer, ElementOf<X>, DeviceOf<X>>(operation, value_of(x), Rule::axes, Rule::result(x.dims())));
}

}  // namespace detail

/// Integer and bool tensors give int64.
template <int... Axes, AnyTensor X, AxesOption Keep = DropAxes>
auto sum(const X& x, Keep /*keep*/ = {}) {
  using Rule = detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>;
  using T = detail::ElementOf<X>;
  return detail::make_tensor<detail::ShapeFrom<Rule>, detail::SumOf<T>, detail::DeviceOf<X>>(
      detail::sum_value<T, detail::DeviceOf<X>>(detail::value_of(x), Rule::axes, Rule::result(x.dims()), 1));
}

/// NaN for no elements.
template <int... Axes, AnyTensor X, AxesOption Keep = DropAxes>
auto mean(const X& x, Keep /*keep*/ = {}) {
  static_assert(FloatingTensor<X>, "mean needs floating-point elements: convert the tensor with cast<float>");
  using Rule = detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>;
  using C = Compute<detail::ElementOf<X>>;
  const Index count = detail::reduced_count(x.dims(), Rule::axes);
  return detail::tensor_like<X, detail::ShapeFrom<Rule>>(detail::sum_value<detail::ElementOf<X>, detail::DeviceOf<X>>(
      detail::value_of(x), Rule::axes, Rule::result(x.dims()),
      count == 0 ? detail::highest<C> : 1 / static_cast<C>(count)));
}

/// The unbiased variance, which divides by one less than the count.
template <int... Axes, FloatingTensor X, AxesOption Keep = DropAxes>
auto variance(const X& x, Keep keep = {}) {
  const Index count = detail::reduced_count(x.dims(), detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>::axes);
  const auto wide = cast<Compute<detail::ElementOf<X>>>(x);
  return cast<detail::ElementOf<X>>(sum<Axes...>(square(wide - mean<Axes...>(wide, keep_axes)), keep) /
                                    (count > 0 ? count - 1 : 0));
}

/// NaN wins, and equals share the gradient.
template <int... Axes, AnyTensor X, AxesOption Keep = DropAxes>
auto max(const X& x, Keep /*keep*/ = {}) {
  return detail::apply_extreme<detail::MaxReducer, detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>>("max", x);
}

/// NaN wins, and equals share the gradient.
template <int... Axes, AnyTensor X, AxesOption Keep = DropAxes>
auto min(const X& x, Keep /*keep*/ = {}) {
  return detail::apply_extreme<detail::MinReducer, detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>>("min", x);
}

/// False for no elements.
template <int... Axes, BoolTensor X, AxesOption Keep = DropAxes>
auto any(const X& x, Keep keep = {}) {
  return sum<Axes...>(x, keep) != 0;
}

/// True for no elements.
template <int... Axes, BoolTensor X, AxesOption Keep = DropAxes>
auto all(const X& x, Keep keep = {}) {
  return sum<Axes...>(!x, keep) == 0;
}

}  // namespace sampan
