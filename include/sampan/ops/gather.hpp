// Picking elements at positions held in a tensor. A position outside its axis is a ValueError.
#pragma once

#include <cstdint>
#include <sampan/tensor/tensor.hpp>

namespace sampan {

namespace diagnostic {
struct GatherPositions;
}

namespace detail {

/// The positions as contiguous int64.
template <AnyTensor X, AnyTensor Positions>
Array positions_for(const Positions& positions) {
  require_same_device<X, Positions>();
  static_assert(Integer<ElementOf<Positions>>,
                "positions, ids and class labels need an integer element type, such as std::int64_t");
  return converted<std::int64_t, ElementOf<Positions>>(positions.device(), value_of(positions).array);
}

/// `picks` without its pointer, which has to come from the kept array.
inline Picks picks_along(const char* operation, const Dims& source, int axis, Index count, bool per_element) {
  return {operation, source.product(0, axis), source[axis], count, source.product(axis + 1, source.rank()), per_element,
          nullptr};
}

template <Element T, AnyDevice Device>
Array pick(Device device, Picks picks, const Array& source, const Array& positions, const Dims& dims) {
  picks.positions = positions.data<std::int64_t>();
  const Array dense = contiguous<T>(device, source);
  Array picked = allocate<T>(device, dims);
  launch(device, Gather<T>{picks, dense.data<T>(), picked.data<T>()});
  return picked;
}

template <Floating T, AnyDevice Device>
void add_picked(Device device, Picks picks, const Array& source, const Array& positions, const Array& picked) {
  picks.positions = positions.data<std::int64_t>();
  launch(device, ScatterAdd<T>{picks, picked.data<T>(), source.data<T>()});
}

template <Element T, AnyDevice Device>
Value gather_value(const char* operation, const Value& x, int axis, const Array& positions, bool per_element) {
  const Device device = device_of<Device>(operation, x.array, positions);
  if (per_element && positions.dims().without(axis) != x.dims().without(axis)) {
    fail<ShapeError>(operation, ": the positions are ", positions.dims(), " and the tensor is ", x.dims(),
                     "; they can differ only on axis ", axis);
  }
  const Index count = per_element ? positions.dims()[axis] : positions.size();
  const Picks picks = picks_along(operation, x.dims(), axis, count, per_element);
  const Array y = pick<T>(device, picks, x.array, positions, x.dims().with(axis, count));
  return record<T, Device>(operation, y, {&x}, {&positions}, [=, dims = x.dims()](auto& step) {
    Array dx = zeros<T>(device, dims);
    add_picked<T>(device, picks, dx, step.kept(0), step.gradient());
    step.give(0, std::move(dx));
  });
}

}  // namespace detail

/// For axis 1 of a matrix, result[i][j] = x[i][positions[i][j]]. The two agree on the other axes.
template <int Axis, AnyTensor X, AnyTensor Positions>
auto gather(const X& x, const Positions& positions) {
  using S = detail::ShapeOf<X>;
  using P = detail::ShapeOf<Positions>;
  constexpr int axis = detail::resolve_axis<S, Axis>();
  detail::require_shapes<diagnostic::GatherPositions, S, P,
                         (S::rank == P::rank &&
                          detail::dims_agree(S::dims().without(axis), P::dims().without(axis)))>();
  return detail::tensor_like<X, detail::WithExtent<S, Axis, detail::extent_of<P, Axis>>>(
      detail::gather_value<detail::ElementOf<X>, detail::DeviceOf<X>>("gather", detail::value_of(x), axis,
                                                                      detail::positions_for<X>(positions), true));
}

/// For axis 1 of a matrix, result[i][j] = x[i][positions[j]].
template <int Axis, AnyTensor X, AnyTensor Positions>
auto index_select(const X& x, const Positions& positions) {
  using S = detail::ShapeOf<X>;
  detail::require_rank<diagnostic::GatherPositions, 1, Positions::rank>();
  return detail::tensor_like<X, detail::WithExtent<S, Axis, detail::extent_of<detail::ShapeOf<Positions>, 0>>>(
      detail::gather_value<detail::ElementOf<X>, detail::DeviceOf<X>>("index_select", detail::value_of(x),
                                                                      detail::resolve_axis<S, Axis>(),
                                                                      detail::positions_for<X>(positions), false));
}

}  // namespace sampan
