// Joining tensors along an axis that they have (concat) or a new one (stack).
#pragma once

#include <sampan/ops/reshape.hpp>
#include <vector>

namespace sampan {

namespace diagnostic {
struct Concat;
}

namespace detail {
namespace op {
template <Element T, AnyDevice Device>
struct Concat;
}  // namespace op

template <int Axis, class First, class... Rest>
struct ConcatRule;
}  // namespace detail

/// Joins tensors that agree on every axis but `Axis`.
template <int Axis, AnyTensor First, AnyTensor... Rest>
auto concat(const First& first, const Rest&... rest) {
  (detail::require_same_kind<First, Rest>(), ...);
  using Rule = detail::ConcatRule<Axis, detail::ShapeOf<First>, detail::ShapeOf<Rest>...>;
  return detail::tensor_like<First, detail::ShapeFrom<Rule>>(
      detail::apply(detail::op::Concat<detail::ElementOf<First>, detail::DeviceOf<First>>{"concat", Rule::axis},
                    {&detail::value_of(first), &detail::value_of(rest)...}));
}

template <int Axis, AnyTensor X>
auto concat(const std::vector<X>& parts) {
  using S = detail::ShapeOf<X>;
  std::vector<const detail::Value*> values;
  values.reserve(parts.size());
  for (const X& part : parts) values.push_back(&detail::value_of(part));
  return detail::tensor_like<X, detail::WithExtent<S, Axis, dyn>>(detail::apply(
      detail::op::Concat<detail::ElementOf<X>, detail::DeviceOf<X>>{"concat", detail::resolve_axis<S, Axis>()},
      values));
}

/// Joins tensors of one shape along a new axis, which is axis `Axis` of the result.
template <int Axis = 0, AnyTensor First, AnyTensor... Rest>
auto stack(const First& first, const Rest&... rest) {
  (detail::check_dims("stack", first.dims(), rest.dims()), ...);
  return concat<Axis>(unsqueeze<Axis>(first), unsqueeze<Axis>(rest)...);
}

template <int Axis = 0, AnyTensor X>
auto stack(const std::vector<X>& parts) {
  if (parts.empty()) detail::fail<ValueError>("stack: needs at least one tensor");
  std::vector<decltype(unsqueeze<Axis>(parts[0]))> raised;
  raised.reserve(parts.size());
  for (const X& part : parts) {
    detail::check_dims("stack", parts[0].dims(), part.dims());
    raised.push_back(unsqueeze<Axis>(part));
  }
  return concat<Axis>(raised);
}

namespace detail {

namespace op {

template <Element T, AnyDevice Device>
struct Concat {
  using Result = ResultType<T, Device>;
  const char* name;
  int axis;
  SAMPAN_ATTRIBUTES(axis)
  std::vector<Index> starts{0};  ///< of each part; forward fills it

  Array forward(ForwardStep& step) {
    if (step.inputs().empty()) fail<ValueError>(name, ": needs at least one tensor");
    const auto device = step.device<Device>();
    const Dims& first = step.input(0).dims();
    for (const Value* part : step.inputs()) {
      if (part->dims().without(axis) != first.without(axis)) {
        fail<ShapeError>(name, ": tensor ", starts.size() - 1, " is ", part->dims(), " but the first is ", first,
                         "; they can differ only on axis ", axis);
      }
      starts.push_back(starts.back() + part->dims()[axis]);
    }
    Array y = allocate<T>(device, first.with(axis, starts.back()));
    for (std::size_t i = 0; i + 1 < starts.size(); ++i) copy_into<T>(device, part_of(y, i), step.input(i));
    return y;
  }

  void backward(BackwardStep& step) const {
    for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
      if (step.wants(i)) step.give(i, part_of(step.gradient(), i));
    }
  }

  Array part_of(const Array& all, std::size_t i) const {
    return all.sliced(axis, starts[i], starts[i + 1] - starts[i]);
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Concat<float, Cpu>);

template <int Axis, class First, class... Rest>
struct ConcatRule {
  static constexpr int axis = resolve_axis<First, Axis>();

  static constexpr Dims dims() {
    (instantiate(require_shapes<diagnostic::Concat, First, Rest,
                                (First::rank == Rest::rank &&
                                 dims_agree(First::dims().without(axis), Rest::dims().without(axis)))>),
     ...);
    Dims joined = First::dims();
    for (const Dims& next : std::initializer_list<Dims>{Rest::dims()...}) {
      const Index extent = joined[axis] == dyn || next[axis] == dyn ? dyn : joined[axis] + next[axis];
      for (int other = 0; other < joined.rank(); ++other) joined[other] = known_extent(joined[other], next[other]);
      joined[axis] = extent;
    }
    return joined;
  }
};

}  // namespace detail
}  // namespace sampan
