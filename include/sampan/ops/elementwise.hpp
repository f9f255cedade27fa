// Turns a formula and its derivative into a differentiable operation.
#pragma once

#include <sampan/ops/convert.hpp>
#include <sampan/tensor/loss.hpp>
#include <sampan/tensor/tensor.hpp>
#include <utility>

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

template <Element T, AnyDevice Device, class Function>
Value unary(const char* operation, const Function& function, const Value& x) {
  const Device device = device_of<Device>(operation, x.array);
  const Array y = map<T>(device, x.dims(), function, x.array);
  if constexpr (Floating<T>) {
    return record<T, Device>(operation, y, {&x}, {KeepsOutput<Function> ? &y : &x.array}, [=](BackwardStep& step) {
      const Array& dy = step.gradient();
      step.give(0, map<T>(device, dy.dims(), functor::Backward<Function>{function}, step.kept(0), dy));
    });
  } else {
    return {y};
  }
}

template <Element T, AnyDevice Device, class Function>
Value binary(const char* operation, const Function& function, const Value& a, const Value& b) {
  const Device device = device_of<Device>(operation, a.array, b.array);
  const Array y = map<T>(device, checked_broadcast(operation, a.dims(), b.dims()), function, a.array, b.array);
  if constexpr (Floating<T>) {
    return record<T, Device>(operation, y, {&a, &b}, {&a.array, &b.array}, [=](BackwardStep& step) {
      const auto give = [&](std::size_t input, const auto& derivative) {
        if (!step.wants(input)) return;
        const Array& dy = step.gradient();
        const Array broadcast = map<T>(device, dy.dims(), derivative, step.kept(0), step.kept(1), dy);
        step.give(input, sum_to<T>(device, broadcast, step.kept(input).dims()));
      };
      give(0, functor::BinaryBackward<Function, true>{function});
      give(1, functor::BinaryBackward<Function, false>{function});
    });
  } else {
    return {y};
  }
}

template <AnyTensor X, class Function>
auto apply_unary(const char* operation, const Function& function, const X& x) {
  return tensor_like<X>(unary<ElementOf<X>, DeviceOf<X>>(operation, function, value_of(x)));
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

  /// The operand as a Value whose elements are `As` if it is a number.
  template <class As = T, Operand X>
  static Value value(Device device, const X& operand) {
    check();
    if constexpr (AnyTensor<X>) {
      return value_of(operand);
    } else {
      check_fits<As>(operand);
      return {filled<As>(device, {}, operand)};
    }
  }

  /// Applies `engine(a, b)` to the two as Values.
  template <class Engine>
  static auto apply(const A& a, const B& b, const Engine& engine) {
    const Device here = device(a, b);
    return carry_weight(make_tensor<S, T, Device>(engine(value(here, a), value(here, b))), a, b);
  }
};

template <class A, class B, class Function>
auto apply_binary(const char* operation, const Function& function, const A& a, const B& b) {
  using Pair = Pairing<A, B>;
  using T = typename Pair::T;
  // Sixteen bits would round the number, or overflow.
  if constexpr (SmallFloat<T> && Number<A>) {
    return cast<T>(apply_binary(operation, function, a, cast<float>(b)));
  } else if constexpr (SmallFloat<T> && Number<B>) {
    return cast<T>(apply_binary(operation, function, cast<float>(a), b));
  } else {
    return Pair::apply(a, b, [&](const Value& left, const Value& right) {
      return binary<T, typename Pair::Device>(operation, function, left, right);
    });
  }
}

}  // namespace detail

/// Applies a formula of your own to each element, vectorised and on any device. `function` has the SAMPAN_HD member
/// templates `L operator()(const L& x) const` and `L backward(const L& x, const L& dy) const`, for any lane type L.
template <class Function, FloatingTensor X>
  requires requires(const Function& function, detail::Lane<float> x) { function.backward(function(x), x); }
auto elementwise(const Function& function, const X& x) {
  return detail::apply_unary("elementwise", function, x);
}

}  // namespace sampan
