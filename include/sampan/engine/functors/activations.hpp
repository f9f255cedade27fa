// The activations that fused layers, recurrent cells and losses use too. arithmetic.hpp describes the protocol.
#pragma once

#include <sampan/engine/attributes.hpp>
#include <sampan/engine/lane.hpp>

namespace sampan::detail::functor {

/// ReLU and ReLU6. The next layer keeps the output anyway, so keeping it here costs no memory.
struct Rectify : Clamp {
  static constexpr bool keeps_output = true;
  SAMPAN_ATTRIBUTES(low, high)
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

}  // namespace sampan::detail::functor
