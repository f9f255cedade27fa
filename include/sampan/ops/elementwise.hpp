// Turns a formula and its derivative into a differentiable operation.
#pragma once

#include <cstdint>
#include <sampan/ops/convert.hpp>
#include <sampan/tensor/loss.hpp>
#include <sampan/tensor/tensor.hpp>
#include <utility>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.

// The marks of a built-in functor, which stand beside it in the namespace sampan::detail. They have the libraries
// build its kernels: for float on the CPU, and for float and double on the GPU. The `_IN` forms name one type for the
// GPU, for a functor that takes integers too or is a template on the type.

#define SAMPAN_UNARY_IN(C, ...)      \
  SAMPAN_GPU_MAP(C, 1, __VA_ARGS__); \
  SAMPAN_GPU_MAP(C, 2, functor::Backward<__VA_ARGS__>)

#define SAMPAN_UNARY(...)                               \
  SAMPAN_OPERATION(op::Unary<float, Cpu, __VA_ARGS__>); \
  SAMPAN_UNARY_IN(float, __VA_ARGS__);                  \
  SAMPAN_UNARY_IN(double, __VA_ARGS__)

#define SAMPAN_BINARY_IN(C, ...)                                    \
  SAMPAN_GPU_MAP(C, 2, __VA_ARGS__);                                \
  SAMPAN_GPU_MAP(C, 3, functor::BinaryBackward<__VA_ARGS__, true>); \
  SAMPAN_GPU_MAP(C, 3, functor::BinaryBackward<__VA_ARGS__, false>)

#define SAMPAN_BINARY(...)                               \
  SAMPAN_OPERATION(op::Binary<float, Cpu, __VA_ARGS__>); \
  SAMPAN_BINARY_IN(float, __VA_ARGS__);                  \
  SAMPAN_BINARY_IN(double, __VA_ARGS__)

#define SAMPAN_UNARY_WITH_INTEGERS(...) \
  SAMPAN_UNARY(__VA_ARGS__);            \
  SAMPAN_GPU_MAP(std::int64_t, 1, __VA_ARGS__)

#define SAMPAN_BINARY_WITH_INTEGERS(...) \
  SAMPAN_BINARY(__VA_ARGS__);            \
  SAMPAN_GPU_MAP(std::int64_t, 2, __VA_ARGS__)

// NOLINTEND(bugprone-macro-parentheses)

namespace sampan {

/// A tensor or a plain number.
template <class X>
concept Operand = AnyTensor<X> || Number<X>;

/// Two operands of which at least one is a tensor. A number takes on the tensor's element type.
template <class A, class B>
concept Operands = Operand<A> && Operand<B> && (AnyTensor<A> || AnyTensor<B>);

namespace detail {

template <class Function>
concept KeepsOutput = requires { requires Function::keeps_output; };

/// function(a, b) for the two inputs, broadcast.
template <Element T, AnyDevice Device, Element Left = T, Element Right = T, class Function>
Array map_pair(const char* operation, const Function& function, const ForwardStep& step) {
  const auto device = step.device<Device>();
  const Array& a = step.input(0);
  const Array& b = step.input(1);
  return Mapper<Compute<T>, T, Left, Right>::make(device, checked_broadcast(operation, a.dims(), b.dims()), function, a,
                                                  b);
}

namespace op {

template <Element T, AnyDevice Device, class Function>
struct Unary {
  using Result = ResultType<T, Device>;
  const char* name;
  Function function;
  void list_attributes(AttributeSink& sink) const { list_attributes_of(function, sink); }

  Array forward(ForwardStep& step) const {
    const Array& x = step.input(0);
    Array y = map<T>(step.device<Device>(), x.dims(), function, x);
    step.keep({KeepsOutput<Function> ? &y : &x});
    return y;
  }

  void backward(BackwardStep& step) const { step.give(0, through_function<T, Device>(step, function, step.kept(0))); }

  void backward_graph(GraphStep& step) const {
    const Term kept = KeepsOutput<Function> ? step.kept_result(0) : step.kept_input(0, 0);
    step.give(0, function.backward(kept, step.gradient()));
  }
};

template <Element T, AnyDevice Device, class Function, Element Left = T, Element Right = T>
struct Binary {
  using Result = ResultType<T, Device>;
  const char* name;
  Function function;
  void list_attributes(AttributeSink& sink) const { list_attributes_of(function, sink); }

  Array forward(ForwardStep& step) const {
    step.keep({&step.input(0), &step.input(1)});
    return map_pair<T, Device, Left, Right>(name, function, step);
  }

  void backward(BackwardStep& step) const {
    const auto give = [&](std::size_t input, const auto& derivative) {
      if (!step.wants(input)) return;
      const auto device = step.device<Device>();
      const Array& dy = step.gradient();
      const Array broadcast =
          Mapper<Compute<T>, T, Left, Right, T>::make(device, dy.dims(), derivative, step.kept(0), step.kept(1), dy);
      step.give(input, sum_to<T>(device, broadcast, step.dims(input)));
    };
    // An input of another type is a plain number.
    if constexpr (std::same_as<Left, T>) give(0, functor::BinaryBackward<Function, true>{function});
    if constexpr (std::same_as<Right, T>) give(1, functor::BinaryBackward<Function, false>{function});
  }

  void backward_graph(GraphStep& step) const {
    const Term a = step.kept_input(0, 0);
    const Term b = step.kept_input(1, 1);
    if (step.wants(0)) step.give(0, function.backward_left(a, b, step.gradient()));
    if (step.wants(1)) step.give(1, function.backward_right(a, b, step.gradient()));
  }
};

}  // namespace op

template <AnyTensor X, class Function>
auto apply_unary(const char* operation, const Function& function, const X& x) {
  return tensor_like<X>(apply(op::Unary<ElementOf<X>, DeviceOf<X>, Function>{operation, function}, {&value_of(x)}));
}

template <AnyTensor X, class Function>
auto apply_floating(const char* operation, const Function& function, const X& x) {
  static_assert(FloatingTensor<X>, "this operation needs floating-point elements: convert the tensor with cast<float>");
  return apply_unary(operation, function, x);
}

/// For a number that can end up as an element: narrowed to uint8, 300 would silently be 44.
template <Element T, Number N>
void check_fits([[maybe_unused]] N number) {
  if constexpr (Integer<T> && std::integral<N>) {
    if (!std::in_range<T>(+number)) {
      fail<ValueError>("the number ", number, " does not fit ", name_of(dtype_of<T>), ": widen the tensor with cast");
    }
  }
}

template <class X>
struct OperandShape {
  using Type = Shape<>;
};
template <AnyTensor X>
struct OperandShape<X> {
  using Type = ShapeOf<X>;
};

/// The static side of an operation on two operands.
template <class A, class B>
struct Pairing {
  using Lead = std::conditional_t<AnyTensor<A>, A, B>;
  using T = ElementOf<Lead>;
  using Device = DeviceOf<Lead>;
  using S = BroadcastShape<typename OperandShape<A>::Type, typename OperandShape<B>::Type>;

  static constexpr void check() {
    if constexpr (AnyTensor<A> && AnyTensor<B>) require_same_kind<A, B>();
    static_assert(
        Floating<T> || !(std::floating_point<A> || std::floating_point<B>),
        "the element types differ: a real number needs a floating-point tensor, so convert it with cast<float>");
  }

  static Device device(const A& a, const B& b) {
    if constexpr (AnyTensor<A>) {
      return a.device();
    } else {
      return b.device();
    }
  }

  /// The operand as a Value: a tensor's own, or a new one whose element is an `As`.
  template <class As = T, Operand X>
  static decltype(auto) value(Device device, const X& operand) {
    check();
    if constexpr (AnyTensor<X>) {
      return value_of(operand);
    } else {
      check_fits<As>(operand);
      return Value{filled<As>(device, {}, operand)};
    }
  }

  /// Applies a record to the two.
  template <Arithmetic Kind, class Op>
  static auto run(const Op& operation, const A& a, const B& b) {
    const Device here = device(a, b);
    const Value& left = value(here, a);
    const Value& right = value(here, b);
    const auto on_term = [&](const auto& term) {
      return apply(operation, {is_loss<A> ? &term : &left, is_loss<A> ? &right : &term});
    };
    return carry_weight<Kind>(make_tensor<S, T, Device>(apply(operation, {&left, &right})), a, b, on_term);
  }
};

template <class A, class B, class Function>
auto apply_binary(const char* operation, const Function& function, const A& a, const B& b) {
  using Pair = Pairing<A, B>;
  using T = typename Pair::T;
  using Device = typename Pair::Device;
  if constexpr (SmallFloat<T> && (Number<A> || Number<B>)) {
    // The number stays a float: sixteen bits would round it, or overflow.
    using Binary = op::Binary<T, Device, Function, std::conditional_t<Number<A>, float, T>,
                              std::conditional_t<Number<B>, float, T>>;
    const Device device = Pair::device(a, b);
    const Value& left = Pair::template value<float>(device, a);
    const Value& right = Pair::template value<float>(device, b);
    return make_tensor<typename Pair::S, T, Device>(apply(Binary{operation, function}, {&left, &right}));
  } else {
    constexpr Arithmetic kind = std::same_as<Function, functor::Divide> ? Arithmetic::quotient : Arithmetic::other;
    return Pair::template run<kind>(op::Binary<T, Device, Function>{operation, function}, a, b);
  }
}

}  // namespace detail

/// Applies a formula of your own to each element, vectorised and on any device. `function` has the SAMPAN_HD member
/// templates `L operator()(const L& x) const` and `L backward(const L& x, const L& dy) const`, for any lane type L. A
/// lane mixes with plain numbers, and has arithmetic, comparisons, where, fma, min, max, abs, sqrt, floor, exp, expm1,
/// log, log1p, tanh, erf, sin, cos and pow.
template <class Function, FloatingTensor X>
  requires requires(const Function& function, detail::Lane<float> x) { function.backward(function(x), x); }
auto elementwise(const Function& function, const X& x) {
  return detail::apply_unary("elementwise", function, x);
}

}  // namespace sampan
