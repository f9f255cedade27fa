// Softmax along one axis.
#pragma once

#include <sampan/ops/reshape.hpp>

namespace sampan {
namespace detail {

template <Floating T, AnyDevice Device>
Value softmax_of_rows(const Value& x, bool logarithm) {
  const Device device = device_of<Device>("softmax", x.array);
  const Index rows = x.dims().product(0, x.array.rank() - 1);
  const Index columns = x.dims().back();
  const Array input = contiguous<T>(device, x.array);
  const Array y = allocate<T>(device, x.dims());
  launch(device, SoftmaxForward<T>{rows, columns, logarithm, input.data<T>(), y.data<T>()});
  return record<T, Device>("softmax", y, {&x}, {&y}, [=](BackwardStep& step) {
    Array dx = allocate<T>(device, step.gradient().dims());
    launch(device, SoftmaxBackward<T>{rows, columns, logarithm, step.kept(0).data<T>(), step.gradient().data<T>(),
                                      dx.data<T>()});
    step.give(0, std::move(dx));
  });
}

template <int Axis, AnyTensor X>
auto apply_softmax(const X& x, bool logarithm) {
  static_assert(FloatingTensor<X>, "softmax needs floating-point elements: convert the tensor with cast<float>");
  const auto rows = transpose<Axis, -1>(x);
  return transpose<Axis, -1>(tensor_like<std::remove_const_t<decltype(rows)>>(
      softmax_of_rows<ElementOf<X>, DeviceOf<X>>(value_of(rows), logarithm)));
}

}  // namespace detail

/// exp(x), scaled to sum to one along an axis; by default, the last.
template <int Axis = -1, AnyTensor X>
auto softmax(const X& x) {
  return detail::apply_softmax<Axis>(x, false);
}

/// The logarithm of softmax, without its overflow and underflow.
template <int Axis = -1, AnyTensor X>
auto log_softmax(const X& x) {
  return detail::apply_softmax<Axis>(x, true);
}

}  // namespace sampan
