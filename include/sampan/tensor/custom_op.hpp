// Operations with a backward rule of the user's own.
#pragma once

#include <cstddef>
#include <sampan/tensor/tensor.hpp>
#include <string_view>
#include <tuple>
#include <utility>

namespace sampan {
namespace detail {

template <class Op>
constexpr const char* name_of_op() {
  if constexpr (requires { std::string_view(Op::name); }) {
    return std::string_view(Op::name).data();
  } else {
    return "a custom operation";
  }
}

template <AnyTensor Input, AnyTensor Gradient>
void give_custom_gradient(BackwardStep& step, const char* operation, std::size_t input, const Gradient& gradient) {
  require_same_kind<Input, Gradient>();
  require_shapes<diagnostic::Conversion, ShapeOf<Input>, ShapeOf<Gradient>>();
  if (!step.wants(input) || !gradient.defined()) return;
  if (gradient.dims() != step.kept(input + 1).dims()) {
    fail<ShapeError>(operation, ": backward gave ", gradient.dims(), " for input ", input, ", which is ",
                     step.kept(input + 1).dims());
  }
  step.give(input, value_of(gradient).array);
}

template <AnyTensor Output, AnyTensor... Inputs, class Op, std::size_t... I>
void run_custom_backward(Op& op, BackwardStep& step, std::index_sequence<I...> /*inputs*/) {
  // The rule may write to its gradient, which another node may have been given too.
  const Array& shared = step.gradient();
  const Array dy = shared.is_exclusive() ? shared : shared.copied_to(shared.memory());
  const auto gradients = op.backward(tensor_like<Output>({dy}), tensor_like<Output>({step.kept(0)}),
                                     tensor_like<Inputs>({step.kept(I + 1)})...);
  if constexpr (AnyTensor<std::remove_const_t<decltype(gradients)>>) {
    static_assert(sizeof...(Inputs) == 1, "backward must return a std::tuple with one gradient for each input");
    give_custom_gradient<Inputs...>(step, name_of_op<Op>(), 0, gradients);
  } else {
    static_assert(std::tuple_size_v<decltype(gradients)> == sizeof...(Inputs),
                  "backward must return one gradient for each input");
    (give_custom_gradient<Inputs>(step, name_of_op<Op>(), I, std::get<I>(gradients)), ...);
  }
}

}  // namespace detail

/// Runs `op.forward(inputs...)` as one node of the graph. `op.backward(dy, y, inputs...)` returns the gradient of the
/// only input, or a tuple with one for each (a default-constructed tensor for none). Neither is recorded. `op` is
/// kept in between, so its members can carry anything else that backward needs. `Op::name` is used in errors.
template <class Op, AnyTensor... Inputs>
  requires requires(Op op, const Inputs&... inputs) { op.forward(inputs.detach()...); }
auto custom_op(Op op, const Inputs&... inputs) {
  const auto output = [&] {
    const NoGrad no_grad;
    return op.forward(inputs.detach()...);
  }();
  using Output = std::remove_const_t<decltype(output)>;
  static_assert(FloatingTensor<Output>, "forward must return one floating-point tensor");
  const detail::Array& result = detail::value_of(output).array;
  return detail::tensor_like<Output>(detail::record<detail::ElementOf<Output>, detail::DeviceOf<Output>>(
      detail::name_of_op<Op>(), result, {&detail::value_of(inputs)...}, {&result, &detail::value_of(inputs).array...},
      [kept_op = std::move(op)](detail::BackwardStep& step) mutable {
        detail::run_custom_backward<Output, Inputs...>(kept_op, step, std::index_sequence_for<Inputs...>{});
      }));
}

}  // namespace sampan
