// Activations, each beside its derivative. arithmetic.hpp describes the protocol.
#pragma once

#include <sampan/engine/lane.hpp>

namespace sampan::detail::functor {

/// ReLU and ReLU6. The next layer keeps the output anyway, so keeping it here costs no memory.
struct Rectify : Clamp {
  static constexpr bool keeps_output = true;
};

struct LeakyRelu {
  double slope;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return where(x > L(0), x, x * slope);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return where(x > L(0), dy, dy * slope);
  }
};

struct Elu {
  double alpha;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return where(x > L(0), x, expm1(x) * alpha);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return where(x > L(0), dy, dy * exp(x) * alpha);
  }
};

struct Sigmoid {
  static constexpr bool keeps_output = true;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return 1 / (1 + exp(-x));
  }
  template <class L>
  SAMPAN_HD L backward(const L& y, const L& dy) const {
    return dy * y * (1 - y);
  }
};

struct Tanh {
  static constexpr bool keeps_output = true;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return tanh(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& y, const L& dy) const {
    return dy * (1 - y * y);
  }
};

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

struct Softplus {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return max(x, L(0)) + log1p(exp(-abs(x)));
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy * Sigmoid{}(x);
  }
};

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

/// x times the normal distribution function.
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

}  // namespace sampan::detail::functor
