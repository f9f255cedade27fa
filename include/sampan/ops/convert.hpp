// The same values in another element type, layout or device.
#pragma once

#include <sampan/tensor/tensor.hpp>

namespace sampan {
namespace detail {

template <Element To, Element From, AnyDevice Device>
Value cast_value(const Value& x) {
  if constexpr (std::same_as<To, From>) {
    return x;
  } else {
    const Device device = device_of<Device>("cast", x.array);
    return record<To, Device>("cast", converted<To, From>(device, x.array), {&x}, {},
                              [=](BackwardStep& step) { step.give(0, converted<From, To>(device, step.gradient())); });
  }
}

template <Element T, AnyDevice Device>
Value copy_value(const Value& x) {
  const Array y = map<T>(device_of<Device>("copy", x.array), x.dims(), functor::Identity{}, x.array);
  return record<T, Device>("copy", y, {&x}, {}, [](BackwardStep& step) { step.give(0, step.gradient()); });
}

}  // namespace detail

/// Reals become integers by dropping the fraction and saturating; anything but zero becomes true.
template <Element To, AnyTensor X>
auto cast(const X& x) {
  return detail::make_tensor<detail::ShapeOf<X>, To, detail::DeviceOf<X>>(
      detail::cast_value<To, detail::ElementOf<X>, detail::DeviceOf<X>>(detail::value_of(x)));
}

/// A contiguous tensor with elements of its own. Gradients flow through it.
template <AnyTensor X>
auto copy(const X& x) {
  return detail::tensor_like<X>(detail::copy_value<detail::ElementOf<X>, detail::DeviceOf<X>>(detail::value_of(x)));
}

/// `x` if it is contiguous, and else a copy.
template <AnyTensor X>
auto contiguous(const X& x) {
  return x.is_contiguous() ? detail::tensor_like<X>(detail::value_of(x)) : sampan::copy(x);
}

/// `x` on another device, or `x` itself if it is there. Gradients flow back.
template <AnyDevice To, AnyTensor X>
auto to_device(const X& x, To device = {}) {
  using T = detail::ElementOf<X>;
  const detail::Value& value = detail::value_of(x);
  detail::Memory* const origin = &value.array.memory();
  if (origin == &device.memory()) return detail::make_tensor<detail::ShapeOf<X>, T, To>(value);
  detail::announce_start("to_device", device.memory());
  const detail::Array y = detail::contiguous<T>(x.device(), value.array).copied_to(device.memory());
  return detail::make_tensor<detail::ShapeOf<X>, T, To>(detail::record<T, To>(
      "to_device", y, {&value}, {},
      [origin](detail::BackwardStep& step) { step.give(0, step.gradient().copied_to(*origin)); }));
}

/// A new tensor with the extents, element type and device of `x`.
template <AnyTensor X>
auto full_like(const X& x, Number auto value) {
  using T = detail::ElementOf<X>;
  return detail::tensor_like<X>({detail::filled<T>(x.device(), x.dims(), detail::checked_element<T>(value))});
}

/// Zeros with the extents, element type and device of `x`.
template <AnyTensor X>
auto zeros_like(const X& x) {
  return full_like(x, 0);
}

/// 0, 1, ..., count - 1.
template <Element T = std::int64_t, AnyDevice Device = Cpu>
Tensor<Shape<dyn>, T, Device> arange(Index count) {
  const detail::Array host = detail::allocate<T>(Cpu{}, {count});
  for (Index i = 0; i < count; ++i) host.data<T>()[i] = detail::convert<T>(i);
  return {host.data<T>(), host.dims()};
}

}  // namespace sampan
