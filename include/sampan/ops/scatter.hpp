// Writing at positions held in a tensor: the reverse of gather.hpp. A position outside its axis is a ValueError.
#pragma once

#include <algorithm>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/compare.hpp>
#include <sampan/ops/gather.hpp>

namespace sampan {

namespace diagnostic {
struct ScatterValues;
}

namespace detail {

template <Floating T, AnyDevice Device>
Value scatter_value(const char* operation, const Value& x, int axis, const Array& positions, const Value& values,
                    bool per_element) {
  const Device device = device_of<Device>(operation, x.array, positions, values.array);
  const Dims dims = x.dims().with(axis, per_element ? positions.dims()[axis] : positions.size());
  if (values.dims() != dims || (per_element && positions.dims() != dims)) {
    fail<ShapeError>(operation, ": the values ", values.dims(), " and the positions ", positions.dims(),
                     " do not fit along axis ", axis, " of ", x.dims());
  }
  const Picks picks = picks_along(operation, x.dims(), axis, dims[axis], per_element);
  const Array y = map<T>(device, x.dims(), functor::Identity{}, x.array);
  add_picked<T>(device, picks, y, positions, contiguous<T>(device, values.array));
  return record<T, Device>(operation, y, {&x, &values}, {&positions}, [=](BackwardStep& step) {
    if (step.wants(0)) step.give(0, step.gradient());
    if (step.wants(1)) step.give(1, pick<T>(device, picks, step.gradient(), step.kept(0), dims));
  });
}

template <int Axis, bool PerElement, AnyTensor X, AnyTensor Positions, AnyTensor Values>
auto apply_scatter(const char* operation, const X& x, const Positions& positions, const Values& values) {
  using S = ShapeOf<X>;
  static_assert(FloatingTensor<X>, "this operation needs floating-point elements: convert the tensor with cast<float>");
  require_same_kind<X, Values>();
  require_rank<diagnostic::GatherPositions, PerElement ? S::rank : 1, Positions::rank>();
  constexpr Index count = extent_of<ShapeOf<Positions>, std::min(resolve_axis<S, Axis>(), Positions::rank - 1)>;
  require_shapes<diagnostic::ScatterValues, WithExtent<S, Axis, count>, ShapeOf<Values>>();
  return tensor_like<X>(scatter_value<ElementOf<X>, DeviceOf<X>>(
      operation, value_of(x), resolve_axis<S, Axis>(), positions_for<X>(positions), value_of(values), PerElement));
}

}  // namespace detail

/// A copy of `x` in which, for axis 1 of a matrix, result[i][positions[i][j]] += values[i][j].
template <int Axis, AnyTensor X, AnyTensor Positions, AnyTensor Values>
auto scatter_add(const X& x, const Positions& positions, const Values& values) {
  return detail::apply_scatter<Axis, true>("scatter_add", x, positions, values);
}

/// A copy of `x` in which, for axis 1 of a matrix, result[i][positions[j]] += values[i][j].
template <int Axis, AnyTensor X, AnyTensor Positions, AnyTensor Values>
auto index_add(const X& x, const Positions& positions, const Values& values) {
  return detail::apply_scatter<Axis, false>("index_add", x, positions, values);
}

/// A copy of `x` in which, for axis 1 of a matrix, result[i][positions[i][j]] = values[i][j]. A position that is named
/// several times gets the mean of its values.
template <int Axis, AnyTensor X, AnyTensor Positions, AnyTensor Values>
auto scatter(const X& x, const Positions& positions, const Values& values) {
  using T = detail::ElementOf<X>;
  detail::require_same_kind<X, Values>();
  const auto wide = cast<Compute<T>>(values);
  const auto nothing = zeros_like(cast<Compute<T>>(x.detach()));
  const auto sums = detail::apply_scatter<Axis, true>("scatter", nothing, positions, wide);
  const auto counts = detail::apply_scatter<Axis, true>("scatter", nothing, positions, full_like(wide, 1));
  return where(counts > 0, cast<T>(sums / maximum(counts, 1)), x);
}

}  // namespace sampan
