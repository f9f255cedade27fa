// The best values along an axis, and where they are. Among equals, the earlier comes first. As in PyTorch, NaN wins
// both argmax and argmin, and counts as the largest in top_k.
#pragma once

#include <cstdint>
#include <sampan/ops/gather.hpp>
#include <sampan/ops/reshape.hpp>

namespace sampan {

/// The values that top_k has chosen, and their positions.
template <AnyTensor Values, AnyTensor Indices>
struct TopKResult {
  Values values;
  Indices indices;
};

/// Options of top_k.
struct TopKOptions {
  bool largest = true;
};

namespace detail {

template <Element T, AnyDevice Device>
Array best_positions(const char* operation, Device device, const Array& x, int axis, Index k, bool largest) {
  if (k < 0 || k > x.dims()[axis])
    fail<ValueError>(operation, ": cannot take ", k, " values from axis ", axis, " of ", x.dims());
  const int last = x.rank() - 1;
  const Dims order = swapping(x.rank(), axis, last);
  const Array rows = contiguous<T>(device, x.permuted(order));
  const Array positions = allocate<std::int64_t>(device, rows.dims().with(last, k));
  launch(device, TopK<T>{rows.dims().product(0, last), rows.dims()[last], k, largest, rows.data<T>(),
                         positions.data<std::int64_t>()});
  return contiguous<std::int64_t>(device, positions.permuted(order));
}

namespace op {

template <Element T, AnyDevice Device>
struct BestPositions {
  using Result = ResultType<std::int64_t, Device>;
  static constexpr const char* name = "top_k";
  int axis;
  Index k;
  bool largest;
  SAMPAN_ATTRIBUTES(axis, k, largest)

  Array forward(ForwardStep& step) const {
    return best_positions<T>(name, step.device<Device>(), step.input(0), axis, k, largest);
  }
};

template <Element T, AnyDevice Device>
struct BestPosition {
  using Result = ResultType<std::int64_t, Device>;
  const char* name;
  int axis;
  bool largest;
  SAMPAN_ATTRIBUTES(axis, largest)

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    Array x = step.input(0);  // NOLINT(performance-unnecessary-copy-initialization): floating types replace it
    if constexpr (Floating<T>) {
      // The kernel ranks NaN highest, and negating leaves it there.
      if (!largest) x = map<T>(device, x.dims(), functor::Affine<Compute<T>>{-1, 0}, x);
    }
    return best_positions<T>(name, device, x, axis, 1, largest || Floating<T>).reshaped(x.dims().without(axis));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::BestPositions<float, Cpu>);
SAMPAN_OPERATION(op::BestPosition<float, Cpu>);

template <int Axis, AnyTensor X>
auto best_position(const char* operation, const X& x, bool largest) {
  const op::BestPosition<ElementOf<X>, DeviceOf<X>> best{operation, resolve_axis<ShapeOf<X>, Axis>(), largest};
  return make_tensor<WithoutAxis<ShapeOf<X>, Axis>, std::int64_t, DeviceOf<X>>(apply(best, {&value_of(x)}));
}

}  // namespace detail

/// The position of the largest value along an axis; by default, the last.
template <int Axis = -1, AnyTensor X>
auto argmax(const X& x) {
  return detail::best_position<Axis>("argmax", x, true);
}

/// The position of the smallest value along an axis; by default, the last.
template <int Axis = -1, AnyTensor X>
auto argmin(const X& x) {
  return detail::best_position<Axis>("argmin", x, false);
}

/// `auto [values, indices] = top_k(x, 5);` Best first. The values have gradients.
template <int Axis = -1, AnyTensor X>
auto top_k(const X& x, Index k, TopKOptions options = {}) {
  using S = detail::ShapeOf<X>;
  const auto indices =
      detail::make_tensor<detail::WithExtent<S, Axis, dyn>, std::int64_t, detail::DeviceOf<X>>(detail::apply(
          detail::op::BestPositions<detail::ElementOf<X>, detail::DeviceOf<X>>{detail::resolve_axis<S, Axis>(), k,
                                                                               options.largest},
          {&detail::value_of(x)}));
  return TopKResult<decltype(gather<Axis>(x, indices)), std::remove_const_t<decltype(indices)>>{
      gather<Axis>(x, indices), indices};
}

}  // namespace sampan
