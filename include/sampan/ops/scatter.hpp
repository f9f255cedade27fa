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
auto apply_scatter(const char* operation, const X& x, const Positions& positions, const Values& values,
                   bool averages = false);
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
  return detail::apply_scatter<Axis, true>("scatter", x, positions, values, true);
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
  bool averages;  ///< and replaces, instead of adding
  SAMPAN_ATTRIBUTES(axis, per_element, averages)

  /// For each position of an array of `dims`, the sum of the values that go there.
  Array sums_of(Device device, const Dims& dims, const Array& positions, const Array& values) const {
    Array sums = zeros<Compute<T>>(device, dims);
    add_picked<Compute<T>>(device, picks_along(name, dims, axis, positions.dims()[axis], true), sums, positions,
                           values);
    return sums;
  }

  Array counts_of(Device device, const Dims& dims, const Array& positions) const {
    return sums_of(device, dims, positions, filled<Compute<T>>(device, positions.dims(), 1));
  }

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
    step.keep({&positions});
    if constexpr (!std::same_as<Device, Cpu>) {
      if (averages) {
        using C = Compute<T>;
        const Array counts = counts_of(device, x.dims(), positions);
        const Array sums = sums_of(device, x.dims(), positions, converted<C, T>(device, values));
        const Array means = map<C>(device, x.dims(), functor::DivideOrZero{}, sums, counts);
        return Mapper<C, T, C, C, T>::make(device, x.dims(), functor::Select{}, counts, means, x);
      }
    }
    Array y = map<T>(device, x.dims(), functor::Identity{}, x);
    add_picked<T>(device, picks_along(name, x.dims(), axis, dims[axis], per_element), y, positions,
                  contiguous<T>(device, values), averages);
    return y;
  }

  void backward(BackwardStep& step) const {
    using C = Compute<T>;
    const auto device = step.device<Device>();
    Array dy = step.gradient();
    const Array counts = averages ? counts_of(device, dy.dims(), step.kept(0)) : Array{};
    if (step.wants(0)) {
      step.give(0,
                averages ? Mapper<C, T, C, T>::make(device, dy.dims(), functor::KeepWhere<false>{}, counts, dy) : dy);
    }
    if (!step.wants(1)) return;
    if (averages) dy = Mapper<C, T, T, C>::make(device, dy.dims(), functor::DivideOrZero{}, dy, counts);
    const Picks picks = picks_along(name, dy.dims(), axis, step.dims(1)[axis], per_element);
    step.give(1, pick<T>(device, picks, dy, step.kept(0), step.dims(1)));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Scatter<float, Cpu>);

template <int Axis, bool PerElement, AnyTensor X, AnyTensor Positions, AnyTensor Values>
auto apply_scatter(const char* operation, const X& x, const Positions& positions, const Values& values, bool averages) {
  using S = ShapeOf<X>;
  static_assert(FloatingTensor<X>, "this operation needs floating-point elements: convert the tensor with cast<float>");
  require_same_kind<X, Values>();
  require_rank<diagnostic::GatherPositions, PerElement ? S::rank : 1, Positions::rank>();
  constexpr Index count = extent_of<ShapeOf<Positions>, std::min(resolve_axis<S, Axis>(), Positions::rank - 1)>;
  require_shapes<diagnostic::ScatterValues, WithExtent<S, Axis, count>, ShapeOf<Values>>();
  const Value places = positions_for<X>(positions);
  return tensor_like<X>(
      apply(op::Scatter<ElementOf<X>, DeviceOf<X>>{operation, resolve_axis<S, Axis>(), PerElement, averages},
            {&value_of(x), &value_of(values), &places}));
}

}  // namespace detail
}  // namespace sampan
