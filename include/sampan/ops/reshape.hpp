// The same elements under other extents or in another order of axes. These are views wherever they can be.
#pragma once

#include <cstdint>
#include <sampan/tensor/tensor.hpp>

namespace sampan {

namespace diagnostic {
struct ReshapeElementCount;
}

/// The order in which `flatten` lists the elements of an image.
enum class FlattenOrder : std::uint8_t {
  channels_first,  ///< as PyTorch does, so that the weights of a following linear layer move both ways
  memory           ///< as they lie, which needs no copy
};

namespace detail {

namespace op {

template <Element T, AnyDevice Device>
struct Reshape {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "reshape";
  Dims dims;
  SAMPAN_ATTRIBUTES(dims)

  Array forward(ForwardStep& step) const {
    const Array& x = step.input(0);
    return contiguous<T>(step.device<Device>(), x).reshaped(dims);
  }

  void backward(BackwardStep& step) const { step.give(0, step.gradient().reshaped(step.dims(0))); }

  void backward_graph(GraphStep& step) const { step.give(0, step.reshaped(step.gradient(), step.dims(0))); }
};

/// Adds or removes an axis of extent one. Unlike Reshape, it never has to copy.
template <Element T, AnyDevice Device>
struct UnitAxis {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "reshape";
  int axis;
  bool adds;
  SAMPAN_ATTRIBUTES(axis, adds)

  Array forward(ForwardStep& step) const {
    const Array& x = step.input(0);
    return adds ? x.view(x.dims().inserted(axis, 1), x.strides().inserted(axis, 1))
                : x.view(x.dims().without(axis), x.strides().without(axis));
  }

  void backward(BackwardStep& step) const { step.give(0, step.gradient().reshaped(step.dims(0))); }

  void backward_graph(GraphStep& step) const { step.give(0, step.reshaped(step.gradient(), step.dims(0))); }
};

template <Element T, AnyDevice Device>
struct Permute {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "permute";
  static constexpr bool takes_any_strides = true;
  Dims order;
  SAMPAN_ATTRIBUTES(order)

  Array forward(ForwardStep& step) const { return step.input(0).permuted(order); }

  void backward(BackwardStep& step) const { step.give(0, step.gradient().permuted(inverse_permutation(order))); }

  void backward_graph(GraphStep& step) const {
    step.give(0, step.permuted(step.gradient(), inverse_permutation(order)));
  }
};

template <Element T, AnyDevice Device>
struct Broadcast {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "broadcast_to";
  Dims dims;
  SAMPAN_ATTRIBUTES(dims)

  Array forward(ForwardStep& step) const {
    const Array& x = step.input(0);
    if (checked_broadcast(name, x.dims(), dims) != dims)
      fail<ShapeError>(name, ": ", x.dims(), " does not fit into ", dims);
    return x.broadcast(dims);
  }

  void backward(BackwardStep& step) const {
    step.give(0, sum_to<T>(step.device<Device>(), step.gradient(), step.dims(0)));
  }

  void backward_graph(GraphStep& step) const { step.give(0, step.gradient()); }
};

}  // namespace op

SAMPAN_OPERATION(op::Reshape<float, Cpu>);
SAMPAN_OPERATION(op::UnitAxis<float, Cpu>);
SAMPAN_OPERATION(op::Permute<float, Cpu>);
SAMPAN_OPERATION(op::Broadcast<float, Cpu>);

template <Element T, AnyDevice Device>
Value reshape_value(const Value& x, const Dims& dims) {
  return dims == x.dims() ? x : apply(op::Reshape<T, Device>{dims}, {&x});
}

/// The order of axes in which `a` and `b` have changed places.
constexpr Dims swapping(int rank, int a, int b) {
  Dims order;
  for (int axis = 0; axis < rank; ++axis) order.push_back(axis);
  return order.with(a, b).with(b, a);
}

template <Element T, AnyDevice Device>
Value swap_axes(const Value& x, int a, int b) {
  return a == b ? x : apply(op::Permute<T, Device>{swapping(x.array.rank(), a, b)}, {&x});
}

template <class S, int... Axes>
struct PermuteRule {
  static constexpr Dims order() { return {resolve_axis<S, Axes>()...}; }
  static constexpr Dims dims() {
    static_assert(sizeof...(Axes) == S::rank && ((1U << resolve_axis<S, Axes>()) | ... | 0U) + 1 == 1U << S::rank,
                  "permute must name each axis of the tensor once");
    return S::dims().permuted(order());
  }
};

}  // namespace detail

/// The elements in row-major order under the shape `To`. `extents` lists every axis, and is needed only if `To` has
/// several `dyn`; one of them can again be `dyn`, and is inferred.
template <AnyShape To, AnyTensor X>
auto reshape(const X& x, const Dims& extents) {
  using From = detail::ShapeOf<X>;
  detail::require_extent<diagnostic::ReshapeElementCount, detail::static_product(To::dims(), 0, To::rank),
                         detail::static_product(From::dims(), 0, From::rank)>();
  const detail::Value& value = detail::value_of(x);
  const Dims dims = detail::infer_dims("reshape", extents, value.array.size());
  detail::check_dims("reshape", To::dims(), dims);
  return detail::tensor_like<X, To>(detail::reshape_value<detail::ElementOf<X>, detail::DeviceOf<X>>(value, dims));
}

template <AnyShape To, AnyTensor X>
auto reshape(const X& x) {
  static_assert(To::dynamic_count <= 1,
                "only one dyn extent can be inferred, so give the extents: reshape<To>(x, {n, m})");
  return reshape<To>(x, To::dims());
}

/// Axis i of the result is axis `Axes[i]` of `x`.
template <int... Axes, AnyTensor X>
auto permute(const X& x) {
  using Rule = detail::PermuteRule<detail::ShapeOf<X>, Axes...>;
  return detail::tensor_like<X, detail::ShapeFrom<Rule>>(detail::apply(
      detail::op::Permute<detail::ElementOf<X>, detail::DeviceOf<X>>{Rule::order()}, {&detail::value_of(x)}));
}

/// Swaps two axes; by default, the last two.
template <int A = -2, int B = -1, AnyTensor X>
auto transpose(const X& x) {
  using S = detail::ShapeOf<X>;
  using Swapped = detail::WithExtent<detail::WithExtent<S, A, detail::extent_of<S, B>>, B, detail::extent_of<S, A>>;
  return detail::tensor_like<X, Swapped>(detail::swap_axes<detail::ElementOf<X>, detail::DeviceOf<X>>(
      detail::value_of(x), detail::resolve_axis<S, A>(), detail::resolve_axis<S, B>()));
}

/// Adds an axis of extent one, which is axis `Axis` of the result.
template <int Axis, AnyTensor X>
auto unsqueeze(const X& x) {
  using Rule = detail::WithNewAxisRule<detail::ShapeOf<X>, Axis, 1>;
  return detail::tensor_like<X, detail::ShapeFrom<Rule>>(detail::apply(
      detail::op::UnitAxis<detail::ElementOf<X>, detail::DeviceOf<X>>{Rule::axis, true}, {&detail::value_of(x)}));
}

/// Removes an axis of extent one.
template <int Axis, AnyTensor X>
auto squeeze(const X& x) {
  using S = detail::ShapeOf<X>;
  constexpr int axis = detail::resolve_axis<S, Axis>();
  detail::require_extent<diagnostic::ReshapeElementCount, 1, detail::extent_of<S, Axis>>();
  const detail::Value& value = detail::value_of(x);
  if (x.dims()[axis] != 1)
    detail::fail<ShapeError>("squeeze: axis ", axis, " of ", x.dims(), " does not have the extent 1");
  return detail::tensor_like<X, detail::WithoutAxis<S, Axis>>(
      detail::apply(detail::op::UnitAxis<detail::ElementOf<X>, detail::DeviceOf<X>>{axis, false}, {&value}));
}

/// A view that repeats `x` to the shape `To`. `extents` lists every axis, and is needed if `To` has a `dyn`.
template <AnyShape To, AnyTensor X>
auto broadcast_to(const X& x, const Dims& extents = To::dims()) {
  detail::require_shapes<diagnostic::Broadcast, To, detail::BroadcastShape<To, detail::ShapeOf<X>>>();
  const detail::Value& value = detail::value_of(x);
  detail::checked_size(extents);
  detail::check_dims("broadcast_to", To::dims(), extents);
  return detail::tensor_like<X, To>(
      detail::apply(detail::op::Broadcast<detail::ElementOf<X>, detail::DeviceOf<X>>{extents}, {&value}));
}

/// [batch, ...] as [batch, features]. A tensor of four axes is taken for channels-last images; see FlattenOrder.
template <AnyTensor X>
auto flatten(const X& x, FlattenOrder order = FlattenOrder::channels_first) {
  using S = detail::ShapeOf<X>;
  static_assert(S::rank >= 1, "flatten needs a batch axis");
  using Flat = Shape<detail::extent_of<S, 0>, detail::static_product(S::dims(), 1, S::rank)>;
  const Dims dims{x.dims()[0], x.dims().product(1, S::rank)};
  if constexpr (S::rank == 4) {
    if (order == FlattenOrder::channels_first) return reshape<Flat>(permute<0, 3, 1, 2>(x), dims);
  }
  return reshape<Flat>(x, dims);
}

}  // namespace sampan
