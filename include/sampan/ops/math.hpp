// Elementary functions, applied to each element.
#pragma once

#include <sampan/engine/functors/math.hpp>
#include <sampan/ops/elementwise.hpp>

namespace sampan {

/// e to the power of each element.
template <AnyTensor X>
auto exp(const X& x) {
  return detail::apply_floating("exp", detail::functor::Exp{}, x);
}

/// The natural logarithm.
template <AnyTensor X>
auto log(const X& x) {
  return detail::apply_floating("log", detail::functor::Log{}, x);
}

/// log(1 + x), precise near zero.
template <AnyTensor X>
auto log1p(const X& x) {
  return detail::apply_floating("log1p", detail::functor::Log1p{}, x);
}

/// The square root.
template <AnyTensor X>
auto sqrt(const X& x) {
  return detail::apply_floating("sqrt", detail::functor::Sqrt{}, x);
}

/// x * x.
template <AnyTensor X>
auto square(const X& x) {
  return detail::apply_unary("square", detail::functor::Square{}, x);
}

/// The magnitude.
template <AnyTensor X>
auto abs(const X& x) {
  return detail::apply_unary("abs", detail::functor::Abs{}, x);
}

/// The sine, of radians.
template <AnyTensor X>
auto sin(const X& x) {
  return detail::apply_floating("sin", detail::functor::Sin{}, x);
}

/// The cosine, of radians.
template <AnyTensor X>
auto cos(const X& x) {
  return detail::apply_floating("cos", detail::functor::Cos{}, x);
}

/// Each element, moved into [low, high].
template <AnyTensor X, Number Low, Number High>
auto clamp(const X& x, Low low, High high) {
  using C = Compute<detail::ElementOf<X>>;
  detail::Pairing<X, std::common_type_t<Low, High>>::check();
  const detail::functor::Limit<C> limit{static_cast<C>(low), static_cast<C>(high)};
  if (!(limit.low <= limit.high)) detail::fail<ValueError>("clamp: needs low <= high, but got ", low, " and ", high);
  if (limit.low > 0) detail::check_fits<detail::ElementOf<X>>(limit.low);
  if (limit.high < 0) detail::check_fits<detail::ElementOf<X>>(limit.high);
  return detail::apply_unary("clamp", limit, x);
}

}  // namespace sampan
