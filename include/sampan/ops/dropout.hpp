// Dropout.
#pragma once

#include <sampan/engine/trainer_random.hpp>
#include <sampan/tensor/tensor.hpp>

namespace sampan {
namespace detail {
template <Floating T, AnyDevice Device>
Value dropout_value(const Value& x, double rate);
}  // namespace detail

/// Zeroes each element with probability `rate`, and scales the others by 1 / (1 - rate). It always does; nn::Dropout
/// follows the train and eval modes.
template <FloatingTensor X>
auto dropout(const X& x, double rate) {
  return detail::tensor_like<X>(
      detail::dropout_value<detail::ElementOf<X>, detail::DeviceOf<X>>(detail::value_of(x), rate));
}

namespace detail {

inline double checked_dropout_rate(double rate) {
  if (!is_within(rate, 0, 1)) fail<ValueError>("dropout: the rate must be from 0 to 1, but it is ", rate);
  return rate;
}

namespace op {

/// No mask is kept: backward draws the same one again.
template <Floating T, AnyDevice Device>
struct Dropout {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "dropout";
  double rate;
  RandomState random;
  SAMPAN_ATTRIBUTES(rate, random.seed, random.step, random.call)

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    return drawn<T>(device, step.input(0).dims(), DropoutDraw{rate}, random, contiguous<T>(device, step.input(0)));
  }

  void backward(BackwardStep& step) const {
    step.give(0, drawn<T>(step.device<Device>(), step.dims(0), DropoutDraw{rate}, random, step.gradient()));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Dropout<float, Cpu>);

template <Floating T, AnyDevice Device>
Value dropout_value(const Value& x, double rate) {
  return checked_dropout_rate(rate) == 0 ? x : apply(op::Dropout<T, Device>{rate, next_mask_call()}, {&x});
}

}  // namespace detail
}  // namespace sampan
