#pragma once

#include <functional>
#include <sampan/tensor/tensor.hpp>

namespace sampan::test {

struct BackwardHook {
  using Result = detail::ResultType<double, Cpu>;
  static constexpr const char* name = "hook";
  std::function<void()> hook;

  static detail::Array forward(detail::ForwardStep& step) { return step.input(0); }
  void backward(detail::BackwardStep& step) const {
    hook();
    step.give(0, step.gradient());
  }
};

/// `x`, with a call of `hook` on the way back.
template <AnyShape S>
Tensor<S, double> with_backward_hook(const Tensor<S, double>& x, const std::function<void()>& hook) {
  return detail::make_tensor<S, double, Cpu>(detail::apply(BackwardHook{hook}, {&detail::value_of(x)}));
}

}  // namespace sampan::test
