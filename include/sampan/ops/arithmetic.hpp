// + - * / and their relatives. Tensors broadcast as in NumPy, and either operand can be a plain number.
#pragma once

#include <sampan/ops/elementwise.hpp>

namespace sampan {

namespace detail {
namespace op {
template <Element T, AnyDevice Device, bool Subtracts>
struct Add;
template <Element T, AnyDevice Device>
struct Multiply;
}  // namespace op

template <class A, class B>
constexpr void require_arithmetic();

template <AnyTensor X, Number Factor, Number Offset>
auto apply_affine(const X& x, Factor factor, Offset offset);
}  // namespace detail

/// The sum of each pair of elements, broadcast as in NumPy.
template <class A, class B>
  requires Operands<A, B>
auto operator+(const A& a, const B& b) {
  using Pair = detail::Pairing<A, B>;
  detail::require_arithmetic<A, B>();
  if constexpr (Number<B>) {
    return detail::apply_affine(a, 1, b);
  } else if constexpr (Number<A>) {
    return detail::apply_affine(b, 1, a);
  } else {
    return Pair::template run<detail::Arithmetic::sum>(
        detail::op::Add<typename Pair::T, typename Pair::Device, false>{}, a, b);
  }
}

/// The difference of each pair of elements, broadcast as in NumPy.
template <class A, class B>
  requires Operands<A, B>
auto operator-(const A& a, const B& b) {
  using Pair = detail::Pairing<A, B>;
  detail::require_arithmetic<A, B>();
  if constexpr (Number<B>) {
    return detail::apply_affine(a, 1, -static_cast<Compute<typename Pair::T>>(b));
  } else if constexpr (Number<A>) {
    return detail::apply_affine(b, -1, a);
  } else {
    return Pair::template run<detail::Arithmetic::difference>(
        detail::op::Add<typename Pair::T, typename Pair::Device, true>{}, a, b);
  }
}

/// The product of each pair of elements, broadcast as in NumPy.
template <class A, class B>
  requires Operands<A, B>
auto operator*(const A& a, const B& b) {
  using Pair = detail::Pairing<A, B>;
  detail::require_arithmetic<A, B>();
  // Adding minus zero changes nothing, not even the sign of a zero.
  if constexpr (Number<B>) {
    return detail::apply_affine(a, b, -0.0);
  } else if constexpr (Number<A>) {
    return detail::apply_affine(b, a, -0.0);
  } else {
    return Pair::template run<detail::Arithmetic::product>(
        detail::op::Multiply<typename Pair::T, typename Pair::Device>{}, a, b);
  }
}

/// The quotient of each pair of elements, broadcast as in NumPy. It takes no integer tensors.
template <class A, class B>
  requires Operands<A, B>
auto operator/(const A& a, const B& b) {
  using T = typename detail::Pairing<A, B>::T;
  static_assert(Floating<T>, "division needs floating-point elements: convert the tensor with cast<float>");
  if constexpr (Number<B> && detail::SmallFloat<T>) {
    return a * (1 / static_cast<double>(b));  // the divisor may not fit 16 bits
  } else {
    return detail::apply_binary("divide", detail::functor::Divide{}, a, b);
  }
}

template <AnyTensor X>
auto operator-(const X& x) {
  return x * -1;
}

/// A handle that `+=` and its relatives can point at a new result. Other handles on the old elements keep them.
template <class X>
concept Rebindable =
    AnyTensor<X> &&
    (std::same_as<X, Tensor<detail::ShapeOf<X>, detail::ElementOf<X>, detail::DeviceOf<X>>> || detail::is_loss<X>);

/// Points the handle at the sum.
template <Rebindable X, Operand B>
X& operator+=(X& x, const B& b) {
  return x = x + b;
}
/// Points the handle at the difference.
template <Rebindable X, Operand B>
X& operator-=(X& x, const B& b) {
  return x = x - b;
}
/// Points the handle at the product.
template <Rebindable X, Operand B>
X& operator*=(X& x, const B& b) {
  return x = x * b;
}
/// Points the handle at the quotient.
template <Rebindable X, Operand B>
X& operator/=(X& x, const B& b) {
  return x = x / b;
}

namespace detail {
namespace functor {
struct Power {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return pow(a, b);
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& a, const L& b, const L& dy) const {
    return where(b == L(0), L(0), dy * b * pow(a, b - 1));
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& a, const L& b, const L& dy) const {
    return where(a == L(0) && b >= L(0), L(0), dy * pow(a, b) * log(a));
  }
};
}  // namespace functor
SAMPAN_BINARY(functor::Power);
}  // namespace detail

/// Each base to the power of its exponent. It takes no integer tensors.
template <class A, class B>
  requires Operands<A, B>
auto pow(const A& base, const B& exponent) {
  static_assert(Floating<typename detail::Pairing<A, B>::T>,
                "pow needs floating-point elements: convert the tensor with cast<float>");
  return detail::apply_binary("pow", detail::functor::Power{}, base, exponent);
}

/// The larger of each pair. NaN wins, and equals share the gradient.
template <class A, class B>
  requires Operands<A, B>
auto maximum(const A& a, const B& b) {
  return detail::apply_binary("maximum", detail::functor::Extreme<true>{}, a, b);
}

/// The smaller of each pair. NaN wins, and equals share the gradient.
template <class A, class B>
  requires Operands<A, B>
auto minimum(const A& a, const B& b) {
  return detail::apply_binary("minimum", detail::functor::Extreme<false>{}, a, b);
}

namespace detail {

namespace op {

/// x * factor + offset. The two numbers keep their precision beside 16-bit elements.
template <Element T, AnyDevice Device>
struct Affine {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "arithmetic with a number";
  Compute<T> factor;
  Compute<T> offset;
  SAMPAN_ATTRIBUTES(factor, offset)

  Array forward(ForwardStep& step) const {
    const Array& x = step.input(0);
    return map<T>(step.device<Device>(), x.dims(), functor::Affine<Compute<T>>{factor, offset}, x);
  }

  void backward(BackwardStep& step) const {
    const Array& dy = step.gradient();
    step.give(0,
              factor == 1 ? dy : map<T>(step.device<Device>(), dy.dims(), functor::Affine<Compute<T>>{factor, 0}, dy));
  }

  void backward_graph(GraphStep& step) const { step.give(0, factor == 1 ? step.gradient() : step.gradient() * factor); }
};

/// a + b, or a - b. The gradient needs neither.
template <Element T, AnyDevice Device, bool Subtracts>
struct Add {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = Subtracts ? "subtract" : "add";

  Array forward(ForwardStep& step) const {
    return map_pair<T, Device>(name, std::conditional_t<Subtracts, functor::Subtract, functor::Add>{}, step);
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    if (step.wants(0)) step.give(0, sum_to<T>(device, step.gradient(), step.dims(0)));
    if (!step.wants(1)) return;
    Array db = sum_to<T>(device, step.gradient(), step.dims(1));
    if constexpr (Subtracts) db = map<T>(device, step.dims(1), functor::Affine<Compute<T>>{-1, 0}, db);
    step.give(1, std::move(db));
  }

  void backward_graph(GraphStep& step) const {
    if (step.wants(0)) step.give(0, step.gradient());
    if (step.wants(1)) step.give(1, Subtracts ? -step.gradient() : step.gradient());
  }
};

/// Each factor is kept only if the other needs a gradient.
template <Element T, AnyDevice Device>
struct Multiply {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "multiply";

  Array forward(ForwardStep& step) const {
    step.keep({keep_if(step.wants(0), step.input(1)), keep_if(step.wants(1), step.input(0))});
    return map_pair<T, Device>(name, functor::Multiply{}, step);
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& dy = step.gradient();
    for (std::size_t input = 0; input < 2; ++input) {
      if (!step.wants(input)) continue;
      const Array broadcast = map<T>(device, dy.dims(), functor::FactorBackward{}, dy, step.kept(input));
      step.give(input, sum_to<T>(device, broadcast, step.dims(input)));
    }
  }

  void backward_graph(GraphStep& step) const {
    for (std::size_t input = 0; input < 2; ++input) {
      if (step.wants(input)) step.give(input, step.gradient() * step.kept_input(input, 1 - input));
    }
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Affine<float, Cpu>);
SAMPAN_OPERATION(op::Add<float, Cpu, false>);
SAMPAN_OPERATION(op::Add<float, Cpu, true>);
SAMPAN_OPERATION(op::Multiply<float, Cpu>);

SAMPAN_BINARY(functor::Divide);
SAMPAN_BINARY_WITH_INTEGERS(functor::Extreme<true>);
SAMPAN_BINARY_WITH_INTEGERS(functor::Extreme<false>);

template <class A, class B>
constexpr void require_arithmetic() {
  Pairing<A, B>::check();
  static_assert(!std::same_as<typename Pairing<A, B>::T, bool>,
                "bool tensors have no arithmetic: use && and ||, or cast<float>");
}

template <AnyTensor X, Number Factor, Number Offset>
auto apply_affine(const X& x, Factor factor, Offset offset) {
  using C = Compute<ElementOf<X>>;
  const op::Affine<ElementOf<X>, DeviceOf<X>> affine{static_cast<C>(factor), static_cast<C>(offset)};
  return carry_weight(tensor_like<X>(apply(affine, {&value_of(x)})), x, static_cast<double>(factor));
}

}  // namespace detail
}  // namespace sampan
