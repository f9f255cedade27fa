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

constexpr Dims reduced_dims(const Dims& input, AxisSet axes, bool keeps_axes) {
  if (keeps_axes) return collapsed(input, axes);
  Dims remaining;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!has_axis(axes, axis)) remaining.push_back(input[axis]);
  }
  return remaining;
}

template <class S, class Keep, int... Axes>
struct ReduceRule {
  static constexpr AxisSet axes =
      sizeof...(Axes) == 0 ? (1U << S::rank) - 1 : ((1U << resolve_axis<S, Axes>()) | ... | 0U);
  static_assert(sizeof...(Axes) == 0 || ((1U << resolve_axis<S, Axes>()) + ... + 0U) == axes, "an axis is named twice");
  static constexpr bool keeps_axes = std::same_as<Keep, KeepAxes>;

  static constexpr Dims dims() { return reduced_dims(S::dims(), axes, keeps_axes); }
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

namespace op {

template <Element T, AnyDevice Device>
struct Sum {
  using Result = ResultType<SumOf<T>, Device>;
  static constexpr const char* name = "sum";
  AxisSet axes;
  bool keeps_axes;
  bool averages = false;  ///< divides by the count, before the result is rounded
  SAMPAN_ATTRIBUTES(axes, keeps_axes, averages)

  Compute<T> factor_for(const Dims& dims) const {
    if (!averages) return 1;
    const Index count = reduced_count(dims, axes);
    return count == 0 ? highest<Compute<T>> : 1 / static_cast<Compute<T>>(count);
  }

  Array forward(ForwardStep& step) const {
    using C = Compute<T>;
    const auto device = step.device<Device>();
    const Array& x = step.input(0);
    const C factor = factor_for(x.dims());
    const Array total = reduce<SumReducer, T>(device, x, axes);
    const Array y = factor == 1
                        ? converted<SumOf<T>, C>(device, total)
                        : Mapper<C, SumOf<T>, C>::make(device, total.dims(), functor::Affine<C>{factor, 0}, total);
    return y.reshaped(reduced_dims(x.dims(), axes, keeps_axes));
  }

  void backward(BackwardStep& step) const {
    const Compute<T> factor = factor_for(step.dims(0));
    Array dy = step.gradient().reshaped(collapsed(step.dims(0), axes));
    if (factor != 1) dy = map<T>(step.device<Device>(), dy.dims(), functor::Affine<Compute<T>>{factor, 0}, dy);
    step.give(0, dy.broadcast(step.dims(0)));
  }

  void backward_graph(GraphStep& step) const {
    const Term dy = step.reshaped(step.gradient(), collapsed(step.dims(0), axes));
    step.give(0, averages ? dy * factor_for(step.dims(0)) : dy);
  }
};

template <Element T, AnyDevice Device, class Reducer>
struct Extreme {
  using Result = ResultType<T, Device>;
  const char* name;
  AxisSet axes;
  bool keeps_axes;
  bool takes_none = false;  ///< whether no elements give the reducer's identity
  SAMPAN_ATTRIBUTES(axes, keeps_axes)

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& x = step.input(0);
    if (!takes_none && reduced_count(x.dims(), axes) == 0) {
      fail<ShapeError>(name, ": ", x.dims(), " has no elements to choose from");
    }
    const Array y = converted<T, Reduced<Reducer, T>>(device, reduce<Reducer, T>(device, x, axes));
    step.keep({&x, &y});
    return y.reshaped(reduced_dims(x.dims(), axes, keeps_axes));
  }

  void backward(BackwardStep& step) const {
    using C = Compute<T>;
    const auto device = step.device<Device>();
    const Array& input = step.kept(0);
    const Array& best = step.kept(1);
    const Array winners = Mapper<C, C, T, T>::make(device, input.dims(), functor::Equality<true>{}, input, best);
    const Array shares =
        Mapper<C, C, T, C>::make(device, best.dims(), functor::Divide{}, step.gradient().reshaped(best.dims()),
                                 reduce<SumReducer, C>(device, winners, axes));
    step.give(0, Mapper<C, T, C, C>::make(device, input.dims(), functor::Multiply{}, winners, shares));
  }

  void backward_graph(GraphStep& step) const {
    const Dims best = collapsed(step.dims(0), axes);
    const Term winners = step.kept_constant(0) == step.kept_constant(1);
    step.give(0, winners * (step.reshaped(step.gradient(), best) / step.summed(winners, best)));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Sum<float, Cpu>);
SAMPAN_OPERATION(op::Extreme<float, Cpu, MaxReducer>);
SAMPAN_OPERATION(op::Extreme<float, Cpu, MinReducer>);

template <class Rule, AnyTensor X>
auto apply_sum(const X& x, bool averages) {
  using T = ElementOf<X>;
  return make_tensor<ShapeFrom<Rule>, SumOf<T>, DeviceOf<X>>(
      apply(op::Sum<T, DeviceOf<X>>{Rule::axes, Rule::keeps_axes, averages}, {&value_of(x)}));
}

template <class Reducer, class Rule, AnyTensor X>
auto apply_extreme(const char* operation, const X& x, bool takes_none = false) {
  return tensor_like<X, ShapeFrom<Rule>>(
      apply(op::Extreme<ElementOf<X>, DeviceOf<X>, Reducer>{operation, Rule::axes, Rule::keeps_axes, takes_none},
            {&value_of(x)}));
}

}  // namespace detail

/// Integer and bool tensors give int64. Reals are summed in blocks of up to 128 for each lane, so the error does not
/// grow in proportion to their number. So are means, pools, the rows of softmax and layer norm, and the gradients of
/// lookups.
template <int... Axes, AnyTensor X, AxesOption Keep = DropAxes>
auto sum(const X& x, Keep /*keep*/ = {}) {
  return detail::apply_sum<detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>>(x, false);
}

/// NaN for no elements.
template <int... Axes, AnyTensor X, AxesOption Keep = DropAxes>
auto mean(const X& x, Keep /*keep*/ = {}) {
  static_assert(FloatingTensor<X>, "mean needs floating-point elements: convert the tensor with cast<float>");
  return detail::apply_sum<detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>>(x, true);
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
auto any(const X& x, Keep /*keep*/ = {}) {
  return detail::apply_extreme<detail::MaxReducer, detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>>("any", x,
                                                                                                          true);
}

/// True for no elements.
template <int... Axes, BoolTensor X, AxesOption Keep = DropAxes>
auto all(const X& x, Keep /*keep*/ = {}) {
  return detail::apply_extreme<detail::MinReducer, detail::ReduceRule<detail::ShapeOf<X>, Keep, Axes...>>("all", x,
                                                                                                          true);
}

}  // namespace sampan
