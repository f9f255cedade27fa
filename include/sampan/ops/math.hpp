// Elementary functions, applied to each element.
#pragma once

#include <cstdint>
#include <sampan/ops/elementwise.hpp>

namespace sampan {

namespace detail {
namespace functor {
struct Exp {
  static constexpr bool keeps_output = true;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return exp(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& y, const L& dy) const {
    return dy * y;
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Exp);
}  // namespace detail

/// e to the power of each element. In float on the CPU, results under 2e-38 are zero.
///
/// There, exp, sin, cos, pow and the error function of gelu are within 2 units in the last place, and log, log1p and
/// tanh within 4. The last bit can depend on the instruction set.
template <AnyTensor X>
auto exp(const X& x) {
  return detail::apply_floating("exp", detail::functor::Exp{}, x);
}

namespace detail {
namespace functor {
struct Log {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return log(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy / x;
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Log);
}  // namespace detail

/// The natural logarithm.
template <AnyTensor X>
auto log(const X& x) {
  return detail::apply_floating("log", detail::functor::Log{}, x);
}

namespace detail {
namespace functor {
struct Log1p {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return log1p(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy / (x + 1);
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Log1p);
}  // namespace detail

/// log(1 + x), precise near zero.
template <AnyTensor X>
auto log1p(const X& x) {
  return detail::apply_floating("log1p", detail::functor::Log1p{}, x);
}

namespace detail {
namespace functor {
struct Sqrt {
  static constexpr bool keeps_output = true;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return sqrt(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& y, const L& dy) const {
    return dy / (y + y);
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Sqrt);
}  // namespace detail

/// The square root.
template <AnyTensor X>
auto sqrt(const X& x) {
  return detail::apply_floating("sqrt", detail::functor::Sqrt{}, x);
}

namespace detail {
namespace functor {
struct Square {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x * x;
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy * (x + x);
  }
};
}  // namespace functor
SAMPAN_UNARY_WITH_INTEGERS(functor::Square);
}  // namespace detail

/// x * x.
template <AnyTensor X>
auto square(const X& x) {
  return detail::apply_unary("square", detail::functor::Square{}, x);
}

namespace detail {
namespace functor {
struct Abs {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return abs(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return where(x > L(0), dy, where(x < L(0), -dy, L(0)));
  }
};
}  // namespace functor
SAMPAN_UNARY_WITH_INTEGERS(functor::Abs);
}  // namespace detail

/// The magnitude.
template <AnyTensor X>
auto abs(const X& x) {
  return detail::apply_unary("abs", detail::functor::Abs{}, x);
}

namespace detail {
namespace functor {
struct Sin {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return sin(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy * cos(x);
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Sin);
}  // namespace detail

/// The sine, of radians.
template <AnyTensor X>
auto sin(const X& x) {
  return detail::apply_floating("sin", detail::functor::Sin{}, x);
}

namespace detail {
namespace functor {
struct Cos {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return cos(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return -dy * sin(x);
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Cos);
}  // namespace detail

/// The cosine, of radians.
template <AnyTensor X>
auto cos(const X& x) {
  return detail::apply_floating("cos", detail::functor::Cos{}, x);
}

namespace detail {
namespace functor {
/// Unlike Clamp, the activation, it lets the gradient through at the bounds themselves.
template <class C>
struct Limit {
  C low;
  C high;
  SAMPAN_ATTRIBUTES(low, high)

  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return min(max(x, L(low)), L(high));
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return where(x >= L(low) && x <= L(high), dy, L(0));
  }
};
}  // namespace functor
SAMPAN_OPERATION(op::Unary<float, Cpu, functor::Limit<float>>);
SAMPAN_UNARY_IN(float, functor::Limit<float>);
SAMPAN_UNARY_IN(double, functor::Limit<double>);
SAMPAN_GPU_MAP(std::int64_t, 1, functor::Limit<std::int64_t>);
}  // namespace detail

/// Each element, moved into [low, high]. The gradient passes at the bounds too.
template <AnyTensor X, Number Low, Number High>
auto clamp(const X& x, Low low, High high) {
  using C = Compute<detail::ElementOf<X>>;
  detail::Pairing<X, std::common_type_t<Low, High>>::check();
  const detail::functor::Limit<C> limit{static_cast<C>(low), static_cast<C>(high)};
  if (detail::is_nan(limit.low) || detail::is_nan(limit.high) || limit.low > limit.high) {
    detail::fail<ValueError>("clamp: needs low <= high, but got ", low, " and ", high);
  }
  if (limit.low > 0) detail::check_fits<detail::ElementOf<X>>(limit.low);
  if (limit.high < 0) detail::check_fits<detail::ElementOf<X>>(limit.high);
  return detail::apply_unary("clamp", limit, x);
}

}  // namespace sampan
