// Dropout.
#pragma once

#include <sampan/tensor/tensor.hpp>

namespace sampan {
namespace detail {

inline double checked_dropout_rate(double rate) {
  if (!(rate >= 0 && rate <= 1)) fail<ValueError>("dropout: the rate must be from 0 to 1, but it is ", rate);
  return rate;
}

template <Floating T, AnyDevice Device>
Value dropout_value(const Value& x, double rate) {
  if (checked_dropout_rate(rate) == 0) return x;
  const Device device = device_of<Device>("dropout", x.array);
  // No mask is kept: backward draws the same one again.
  const auto drop = [device, rate, state = next_random_call()](const Array& values) {
    return drawn<T>(device, values.dims(), DropoutDraw{rate}, state, values);
  };
  return record<T, Device>("dropout", drop(contiguous<T>(device, x.array)), {&x}, {},
                           [drop](BackwardStep& step) { step.give(0, drop(step.gradient())); });
}

}  // namespace detail

/// Zeroes each element with probability `rate`, and scales the others by 1 / (1 - rate). It always does; nn::Dropout
/// follows the train and eval modes.
template <FloatingTensor X>
auto dropout(const X& x, double rate) {
  return detail::tensor_like<X>(
      detail::dropout_value<detail::ElementOf<X>, detail::DeviceOf<X>>(detail::value_of(x), rate));
}

}  // namespace sampan
