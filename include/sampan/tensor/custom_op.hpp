// Operations with a backward rule of the user's own.
#pragma once

#include <cstddef>
#include <sampan/tensor/tensor.hpp>
#include <string_view>
#include <tuple>
#include <utility>

namespace sampan {

namespace detail {
namespace op {
template <class Op, AnyTensor Output, AnyTensor... Inputs>
struct Custom;
}  // namespace op

template <class Op>
constexpr const char* name_of_op();
}  // namespace detail

/// Runs `op.forward(inputs...)` as one node of the graph. `op.backward(dy, y, inputs...)` returns the gradient of the
/// only input, or a tuple with one for each (a default-constructed tensor for none). Neither is recorded. `op` is
/// kept in between, so its members can carry anything else that backward needs. `Op::name` is used in errors. If
/// `forward` uses a parameter that is none of the inputs, that is an AutogradError: pass it, or detach it.
template <class Op, AnyTensor... Inputs>
  requires requires(Op op, const Inputs&... inputs) { op.forward(inputs.detach()...); }
auto custom_op(Op op, const Inputs&... inputs) {
  using Output = std::remove_cvref_t<decltype(op.forward(inputs.detach()...))>;
  static_assert(FloatingTensor<Output>, "forward must return one floating-point tensor");
  return detail::tensor_like<Output>(
      detail::apply(detail::op::Custom<Op, Output, Inputs...>{detail::name_of_op<Op>(), std::move(op), {&inputs...}},
                    {&detail::value_of(inputs)...}));
}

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

namespace op {

template <class Op, AnyTensor Output, AnyTensor... Inputs>
struct Custom {
  using Result = ResultType<ElementOf<Output>, DeviceOf<Output>>;
  const char* name;
  Op rules;
  std::tuple<const Inputs*...> typed_inputs;  ///< only for forward, since a Loss is more than its Value

  Array forward(ForwardStep& step) {
    return std::apply(
        [&](const auto*... input) {
          const auto output = rules.forward(input->detach()...);
          // The inputs were detached, so only a tensor that the operation holds can have been recorded.
          if (output.requires_grad() && grad_enabled()) {
            fail<AutogradError>(name,
                                ": forward uses a parameter, or another tensor that needs a gradient, which is none of "
                                "its inputs; pass it to custom_op too, or use its detach()");
          }
          Array result = value_of(output).array;
          step.keep({&result, &value_of(*input).array...});
          return result;
        },
        typed_inputs);
  }

  void backward(BackwardStep& step) { run_backward(step, std::index_sequence_for<Inputs...>{}); }

  template <std::size_t... I>
  void run_backward(BackwardStep& step, std::index_sequence<I...> /*inputs*/) {
    // The rule may write to its gradient, which another node may have been given too.
    const Array& shared = step.gradient();
    const Array dy = shared.is_exclusive() ? shared : shared.copied_to(shared.memory());
    const auto gradients = rules.backward(tensor_like<Output>({dy}), tensor_like<Output>({step.kept(0)}),
                                          tensor_like<Inputs>({step.kept(I + 1)})...);
    if constexpr (AnyTensor<std::remove_const_t<decltype(gradients)>>) {
      static_assert(sizeof...(Inputs) == 1, "backward must return a std::tuple with one gradient for each input");
      give_custom_gradient<Inputs...>(step, name, 0, gradients);
    } else {
      static_assert(std::tuple_size_v<decltype(gradients)> == sizeof...(Inputs),
                    "backward must return one gradient for each input");
      (give_custom_gradient<Inputs>(step, name, I, std::get<I>(gradients)), ...);
    }
  }
};

}  // namespace op

}  // namespace detail
}  // namespace sampan
