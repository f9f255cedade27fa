// Activations, applied to each element.
#pragma once

#include <sampan/engine/functors/activations.hpp>
#include <sampan/ops/elementwise.hpp>
#include <sampan/ops/ranges.hpp>

namespace sampan {

namespace detail {
SAMPAN_UNARY(functor::Rectify);
}  // namespace detail

/// max(x, 0). Its gradient at infinity is zero.
template <AnyTensor X>
auto relu(const X& x) {
  return detail::apply_floating("relu", detail::functor::Rectify{{.low = 0}}, x);
}

/// min(max(x, 0), 6).
template <AnyTensor X>
auto relu6(const X& x) {
  return detail::apply_floating("relu6", detail::functor::Rectify{{.low = 0, .high = 6}}, x);
}

namespace detail {
namespace functor {
struct LeakyRelu {
  double slope;
  SAMPAN_ATTRIBUTES(slope)

  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return where(x > L(0), x, x * slope);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return where(x > L(0), dy, dy * slope);
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::LeakyRelu);
}  // namespace detail

/// x above zero, and slope * x below.
template <AnyTensor X>
auto leaky_relu(const X& x, double slope = 0.01) {
  detail::checked_finite("leaky_relu", "the slope", slope);
  return detail::apply_floating("leaky_relu", detail::functor::LeakyRelu{slope}, x);
}

namespace detail {
namespace functor {
struct Elu {
  double alpha;
  SAMPAN_ATTRIBUTES(alpha)

  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return where(x > L(0), x, expm1(x) * alpha);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return where(x > L(0), dy, dy * exp(x) * alpha);
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Elu);
}  // namespace detail

/// x above zero, and alpha (exp(x) - 1) below.
template <AnyTensor X>
auto elu(const X& x, double alpha = 1) {
  detail::checked_finite("elu", "alpha", alpha);
  return detail::apply_floating("elu", detail::functor::Elu{alpha}, x);
}

namespace detail {
SAMPAN_UNARY(functor::Sigmoid);
}  // namespace detail

/// 1 / (1 + exp(-x)).
template <AnyTensor X>
auto sigmoid(const X& x) {
  return detail::apply_floating("sigmoid", detail::functor::Sigmoid{}, x);
}

namespace detail {
SAMPAN_UNARY(functor::Tanh);
}  // namespace detail

/// The hyperbolic tangent.
template <AnyTensor X>
auto tanh(const X& x) {
  return detail::apply_floating("tanh", detail::functor::Tanh{}, x);
}

namespace detail {
namespace functor {
struct Softsign {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x / (1 + abs(x));
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    const L divisor = 1 + abs(x);
    return dy / (divisor * divisor);
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Softsign);
}  // namespace detail

/// x / (1 + |x|).
template <AnyTensor X>
auto softsign(const X& x) {
  return detail::apply_floating("softsign", detail::functor::Softsign{}, x);
}

namespace detail {
SAMPAN_UNARY(functor::Softplus);
}  // namespace detail

/// log(1 + exp(x)).
template <AnyTensor X>
auto softplus(const X& x) {
  return detail::apply_floating("softplus", detail::functor::Softplus{}, x);
}

namespace detail {
namespace functor {
struct Silu {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x / (1 + exp(-x));
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    const L gate = Sigmoid{}(x);
    return dy * gate * (1 + x * (1 - gate));
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Silu);
}  // namespace detail

/// x sigmoid(x).
template <AnyTensor X>
auto silu(const X& x) {
  return detail::apply_floating("silu", detail::functor::Silu{}, x);
}

namespace detail {
namespace functor {
struct Gelu {
  template <class L>
  SAMPAN_HD static L distribution(const L& x) {
    return 0.5 + 0.5 * erf(x * 0.7071067811865476);
  }
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x * distribution(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    const L density = exp(x * x * -0.5) * 0.3989422804014327;
    return dy * (distribution(x) + x * density);
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::Gelu);
}  // namespace detail

/// x times the normal distribution function of x.
template <AnyTensor X>
auto gelu(const X& x) {
  return detail::apply_floating("gelu", detail::functor::Gelu{}, x);
}

namespace detail {
namespace functor {
/// x (1 + tanh u) / 2 with u = sqrt(2 / pi) (x + 0.044715 x^3), computed as x sigmoid(2 u).
struct GeluTanh {
  static constexpr double linear = 1.5957691216057308;
  static constexpr double cubic = linear * 0.044715;

  template <class L>
  SAMPAN_HD static L gate(const L& x) {
    return Sigmoid{}(x * (x * x * cubic + linear));
  }
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x * gate(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    const L open = gate(x);
    return dy * (open + x * open * (1 - open) * (x * x * (3 * cubic) + linear));
  }
};
}  // namespace functor
SAMPAN_UNARY(functor::GeluTanh);
}  // namespace detail

/// The tanh approximation of GELU, which GPT-2 uses.
template <AnyTensor X>
auto gelu_tanh(const X& x) {
  return detail::apply_floating("gelu_tanh", detail::functor::GeluTanh{}, x);
}

}  // namespace sampan
