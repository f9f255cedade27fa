// + - * / and their relatives. Tensors broadcast as in NumPy, and either operand can be a plain number.
#pragma once

#include <sampan/ops/elementwise.hpp>

namespace sampan {
namespace detail {

/// x * factor + offset. The two numbers keep their precision beside 16-bit elements.
template <Element T, AnyDevice Device>
Value affine(const Value& x, Compute<T> factor, Compute<T> offset) {
  using Affine = functor::Affine<Compute<T>>;
  const Device device = device_of<Device>("arithmetic", x.array);
  const Array y = map<T>(device, x.dims(), Affine{factor, offset}, x.array);
  return record<T, Device>("arithmetic with a number", y, {&x}, {}, [=](BackwardStep& step) {
    const Array& dy = step.gradient();
    step.give(0, factor == 1 ? dy : map<T>(device, dy.dims(), Affine{factor, 0}, dy));
  });
}

/// a + b, or a - b. The gradient needs neither.
template <Element T, AnyDevice Device, bool Subtracts>
Value add(const Value& a, const Value& b) {
  using Function = std::conditional_t<Subtracts, functor::Subtract, functor::Add>;
  constexpr const char* operation = Subtracts ? "subtract" : "add";
  const Device device = device_of<Device>(operation, a.array, b.array);
  const Array y = map<T>(device, checked_broadcast(operation, a.dims(), b.dims()), Function{}, a.array, b.array);
  if constexpr (Floating<T>) {
    return record<T, Device>(operation, y, {&a, &b}, {}, [=, left = a.dims(), right = b.dims()](BackwardStep& step) {
      if (step.wants(0)) step.give(0, sum_to<T>(device, step.gradient(), left));
      if (!step.wants(1)) return;
      Array db = sum_to<T>(device, step.gradient(), right);
      if constexpr (Subtracts) db = map<T>(device, right, functor::Affine<Compute<T>>{-1, 0}, db);
      step.give(1, std::move(db));
    });
  } else {
    return {y};
  }
}

/// Each factor is kept only if the other needs a gradient.
template <Element T, AnyDevice Device>
Value multiply(const Value& a, const Value& b) {
  const Device device = device_of<Device>("multiply", a.array, b.array);
  const Array y =
      map<T>(device, checked_broadcast("multiply", a.dims(), b.dims()), functor::Multiply{}, a.array, b.array);
  if constexpr (Floating<T>) {
    return record<T, Device>(
        "multiply", y, {&a, &b}, {keep_if(a.requires_grad(), b.array), keep_if(b.requires_grad(), a.array)},
        [=, dims = std::array{a.dims(), b.dims()}](BackwardStep& step) {
          const Array& dy = step.gradient();
          for (std::size_t input = 0; input < 2; ++input) {
            if (!step.wants(input)) continue;
            step.give(input, sum_to<T>(device, map<T>(device, dy.dims(), functor::Multiply{}, dy, step.kept(input)),
                                       dims[input]));
          }
        });
  } else {
    return {y};
  }
}

template <class A, class B>
constexpr void require_arithmetic() {
  Pairing<A, B>::check();
  static_assert(!std::same_as<typename Pairing<A, B>::T, bool>,
                "bool tensors have no arithmetic: use && and ||, or cast<float>");
}

template <AnyTensor X, Number Factor, Number Offset>
auto apply_affine(const X& x, Factor factor, Offset offset) {
  using C = Compute<ElementOf<X>>;
  return carry_weight(
      tensor_like<X>(affine<ElementOf<X>, DeviceOf<X>>(value_of(x), static_cast<C>(factor), static_cast<C>(offset))), x,
      x);
}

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
    return Pair::apply(a, b, detail::add<typename Pair::T, typename Pair::Device, false>);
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
    return Pair::apply(a, b, detail::add<typename Pair::T, typename Pair::Device, true>);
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
    return Pair::apply(a, b, detail::multiply<typename Pair::T, typename Pair::Device>);
  }
}

/// The quotient of each pair of elements, broadcast as in NumPy.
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

/// Each base to the power of its exponent.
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

}  // namespace sampan
