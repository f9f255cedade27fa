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
Array best_positions(const char* operation, const Array& x, int axis, Index k, bool largest) {
  if (k < 0 || k > x.dims()[axis])
    fail<ValueError>(operation, ": cannot take ", k, " values from axis ", axis, " of ", x.dims());
  const Device device = device_of<Device>(operation, x);
  const int last = x.rank() - 1;
  const Dims order = swapping(x.rank(), axis, last);
  const Array rows = contiguous<T>(device, x.permuted(order));
  const Array positions = allocate<std::int64_t>(device, rows.dims().with(last, k));
  launch(device, TopK<T>{rows.dims().product(0, last), rows.dims()[last], k, largest, rows.data<T>(),
                         positions.data<std::int64_t>()});
  return contiguous<std::int64_t>(device, positions.permuted(order));
}

template <int Axis, AnyTensor X>
auto best_position(const char* operation, const X& x, bool largest) {
  constexpr int axis = resolve_axis<ShapeOf<X>, Axis>();
  using T = ElementOf<X>;
  Array values = value_of(x).array;
  if constexpr (Floating<T>) {
    // The kernel ranks NaN highest, and negating leaves it there.
    if (!largest) values = map<T>(x.device(), x.dims(), functor::Affine<Compute<T>>{-1, 0}, values);
  }
  const Array positions = best_positions<T, DeviceOf<X>>(operation, values, axis, 1, largest || Floating<T>);
  return make_tensor<WithoutAxis<ShapeOf<X>, Axis>, std::int64_t, DeviceOf<X>>(
      {positions.reshaped(x.dims().without(axis))});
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
  const auto indices = detail::make_tensor<detail::WithExtent<S, Axis, dyn>, std::int64_t, detail::DeviceOf<X>>(
      {detail::best_positions<detail::ElementOf<X>, detail::DeviceOf<X>>(
          "top_k", detail::value_of(x).array, detail::resolve_axis<S, Axis>(), k, options.largest)});
  return TopKResult<decltype(gather<Axis>(x, indices)), std::remove_const_t<decltype(indices)>>{
      gather<Axis>(x, indices), indices};
}

}  // namespace sampan
