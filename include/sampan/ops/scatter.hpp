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
template <int Axis, bool PerElement, AnyTensor X, AnyTensor Positions, AnyTensor Values>
auto apply_scatter(const char* operation, const X& x, const Positions& positions, const Values& values);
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

namespace detail {

namespace op {

/// Of x, the values and the positions.
template <Floating T, AnyDevice Device>
struct Scatter {
  using Result = ResultType<T, Device>;
  const char* name;
  int axis;
  bool per_element;
  SAMPAN_ATTRIBUTES(axis, per_element)

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& x = step.input(0);
    const Array& values = step.input(1);
    const Array& positions = step.input(2);
    const Dims dims = x.dims().with(axis, per_element ? positions.dims()[axis] : positions.size());
    if (values.dims() != dims || (per_element && positions.dims() != dims)) {
      fail<ShapeError>(name, ": the values ", values.dims(), " and the positions ", positions.dims(),
                       " do not fit along axis ", axis, " of ", x.dims());
    }
    Array y = map<T>(device, x.dims(), functor::Identity{}, x);
    add_picked<T>(device, picks_along(name, x.dims(), axis, dims[axis], per_element), y, positions,
                  contiguous<T>(device, values));
    step.keep({&positions});
    return y;
  }

  void backward(BackwardStep& step) const {
    const Array& dy = step.gradient();
    if (step.wants(0)) step.give(0, dy);
    if (!step.wants(1)) return;
    const Picks picks = picks_along(name, dy.dims(), axis, step.dims(1)[axis], per_element);
    step.give(1, pick<T>(step.device<Device>(), picks, dy, step.kept(0), step.dims(1)));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Scatter<float, Cpu>);

template <int Axis, bool PerElement, AnyTensor X, AnyTensor Positions, AnyTensor Values>
auto apply_scatter(const char* operation, const X& x, const Positions& positions, const Values& values) {
  using S = ShapeOf<X>;
  static_assert(FloatingTensor<X>, "this operation needs floating-point elements: convert the tensor with cast<float>");
  require_same_kind<X, Values>();
  require_rank<diagnostic::GatherPositions, PerElement ? S::rank : 1, Positions::rank>();
  constexpr Index count = extent_of<ShapeOf<Positions>, std::min(resolve_axis<S, Axis>(), Positions::rank - 1)>;
  require_shapes<diagnostic::ScatterValues, WithExtent<S, Axis, count>, ShapeOf<Values>>();
  const Value places = positions_for<X>(positions);
  return tensor_like<X>(apply(op::Scatter<ElementOf<X>, DeviceOf<X>>{operation, resolve_axis<S, Axis>(), PerElement},
                              {&value_of(x), &value_of(values), &places}));
}

}  // namespace detail
}  // namespace sampan
