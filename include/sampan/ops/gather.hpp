// Picking elements at positions held in a tensor. A position outside its axis is a ValueError.
#pragma once

#include <cstdint>
#include <sampan/tensor/tensor.hpp>

namespace sampan {

namespace diagnostic {
struct GatherPositions;
}

namespace detail {
template <AnyTensor X, AnyTensor Positions>
Value apply_pick(const char* operation, const X& x, int axis, const Positions& positions, bool per_element);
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
      detail::apply_pick("gather", x, axis, positions, true));
}

/// For axis 1 of a matrix, result[i][j] = x[i][positions[j]].
template <int Axis, AnyTensor X, AnyTensor Positions>
auto index_select(const X& x, const Positions& positions) {
  using S = detail::ShapeOf<X>;
  detail::require_rank<diagnostic::GatherPositions, 1, Positions::rank>();
  return detail::tensor_like<X, detail::WithExtent<S, Axis, detail::extent_of<detail::ShapeOf<Positions>, 0>>>(
      detail::apply_pick("index_select", x, detail::resolve_axis<S, Axis>(), positions, false));
}

namespace detail {

/// The positions as contiguous int64.
template <AnyTensor X, AnyTensor Positions>
Value positions_for(const Positions& positions) {
  require_same_device<X, Positions>();
  static_assert(Integer<ElementOf<Positions>>,
                "positions, ids and class labels need an integer element type, such as std::int64_t");
  return {converted<std::int64_t, ElementOf<Positions>>(positions.device(), value_of(positions).array)};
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
SAMPAN_PREBUILT(Array pick<float>(Cpu, Picks, const Array&, const Array&, const Dims&));

template <Floating T, AnyDevice Device>
void add_picked(Device device, Picks picks, const Array& source, const Array& positions, const Array& picked,
                bool averages = false) {
  picks.positions = positions.data<std::int64_t>();
  launch(device,
         ScatterAdd<T>{.picks = picks, .picked = picked.data<T>(), .source = source.data<T>(), .averages = averages});
}

namespace op {

/// Of x and the positions.
template <Element T, AnyDevice Device>
struct Pick {
  using Result = ResultType<T, Device>;
  const char* name;
  int axis;
  bool per_element;
  SAMPAN_ATTRIBUTES(axis, per_element)

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& x = step.input(0);
    const Array& positions = step.input(1);
    if (per_element && positions.dims().without(axis) != x.dims().without(axis)) {
      fail<ShapeError>(name, ": the positions are ", positions.dims(), " and the tensor is ", x.dims(),
                       "; they can differ only on axis ", axis);
    }
    const Index count = per_element ? positions.dims()[axis] : positions.size();
    step.keep({&positions});
    return pick<T>(device, picks_along(name, x.dims(), axis, count, per_element), x, positions,
                   x.dims().with(axis, count));
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const Picks picks = picks_along(name, step.dims(0), axis, step.gradient().dims()[axis], per_element);
    Array dx = zeros<T>(device, step.dims(0));
    add_picked<T>(device, picks, dx, step.kept(0), step.gradient());
    step.give(0, std::move(dx));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Pick<float, Cpu>);

template <AnyTensor X, AnyTensor Positions>
Value apply_pick(const char* operation, const X& x, int axis, const Positions& positions, bool per_element) {
  const Value places = positions_for<X>(positions);
  return apply(op::Pick<ElementOf<X>, DeviceOf<X>>{operation, axis, per_element}, {&value_of(x), &places});
}

}  // namespace detail
}  // namespace sampan
