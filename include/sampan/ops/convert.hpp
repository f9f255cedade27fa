// The same values in another element type, layout or device.
#pragma once

#include <cstdint>
#include <sampan/tensor/tensor.hpp>

namespace sampan {

namespace detail {
namespace op {
template <Element T, AnyDevice Device>
struct Copy;
template <Element T, AnyDevice To, AnyDevice From>
struct Transfer;
}  // namespace op

template <Element To, Element From, AnyDevice Device>
Value cast_value(const Value& x);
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
  return detail::tensor_like<X>(
      detail::apply(detail::op::Copy<detail::ElementOf<X>, detail::DeviceOf<X>>{}, {&detail::value_of(x)}));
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
  return detail::make_tensor<detail::ShapeOf<X>, T, To>(
      detail::apply(detail::op::Transfer<T, To, detail::DeviceOf<X>>{&device.memory(), origin}, {&value}));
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
  T* const values = host.data<T>();
  for (Index i = 0; i < count; ++i) values[i] = detail::convert<T>(i);
  return detail::make_tensor<Shape<dyn>, T, Device>(
      {std::same_as<Device, Cpu> ? host : host.copied_to(Device{}.memory())});
}

namespace detail {

namespace op {

template <Element To, Element From, AnyDevice Device>
struct Cast {
  using Result = ResultType<To, Device>;
  static constexpr const char* name = "cast";

  Array forward(ForwardStep& step) const { return converted<To, From>(step.device<Device>(), step.input(0)); }

  void backward(BackwardStep& step) const
    requires Floating<From>
  {
    step.give(0, converted<From, To>(step.device<Device>(), step.gradient()));
  }

  void backward_graph(GraphStep& step) const { step.give(0, step.gradient()); }
};

template <Element T, AnyDevice Device>
struct Copy {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "copy";

  Array forward(ForwardStep& step) const {
    return map<T>(step.device<Device>(), step.input(0).dims(), functor::Identity{}, step.input(0));
  }

  void backward(BackwardStep& step) const { step.give(0, step.gradient()); }

  void backward_graph(GraphStep& step) const { step.give(0, step.gradient()); }
};

template <Element T, AnyDevice To, AnyDevice From>
struct Transfer {
  using Result = ResultType<T, To>;
  static constexpr const char* name = "to_device";
  Memory* target;
  Memory* origin;

  Array forward(ForwardStep& step) const {
    announce_start(name, *target);
    return contiguous<T>(step.device<From>(), step.input(0)).copied_to(*target);
  }

  void backward(BackwardStep& step) const { step.give(0, step.gradient().copied_to(*origin)); }
};

}  // namespace op

SAMPAN_OPERATION(op::Cast<float, bool, Cpu>);
SAMPAN_OPERATION(op::Cast<float, std::uint8_t, Cpu>);
SAMPAN_OPERATION(op::Cast<float, std::int64_t, Cpu>);
SAMPAN_OPERATION(op::Copy<float, Cpu>);
SAMPAN_OPERATION(op::Transfer<float, Cpu, Cpu>);

template <Element To, Element From, AnyDevice Device>
Value cast_value(const Value& x) {
  if constexpr (std::same_as<To, From>) {
    return x;
  } else {
    return apply(op::Cast<To, From, Device>{}, {&x});
  }
}

}  // namespace detail
}  // namespace sampan
