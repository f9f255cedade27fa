// The element-wise losses of (prediction, target). arithmetic.hpp describes the protocol.
#pragma once

#include <sampan/engine/attributes.hpp>
#include <sampan/engine/functors/activations.hpp>
#include <sampan/engine/lane.hpp>

namespace sampan::detail::functor {

struct SquaredError {
  template <class L>
  SAMPAN_HD L operator()(const L& x, const L& target) const {
    return (x - target) * (x - target);
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& x, const L& target, const L& dy) const {
    return (x - target) * (dy + dy);
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& x, const L& target, const L& dy) const {
    return -backward_left(x, target, dy);
  }
};

/// Quadratic within `beta` of the target, linear beyond. With beta zero, the absolute error.
struct SmoothL1 {
  double beta;
  SAMPAN_ATTRIBUTES(beta)

  template <class L>
  SAMPAN_HD L operator()(const L& x, const L& target) const {
    const L distance = abs(x - target);
    return where(distance < L(beta), distance * distance / (2 * beta), distance - beta / 2);
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& x, const L& target, const L& dy) const {
    const L error = x - target;
    const L sign = where(error > L(0), L(1), where(error < L(0), L(-1), error));
    return dy * where(abs(error) < L(beta), error / beta, sign);
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& x, const L& target, const L& dy) const {
    return -backward_left(x, target, dy);
  }
};

/// On probabilities. As in PyTorch, the logarithms stop at -100, so that 0 and 1 give finite results.
struct BinaryCrossEntropy {
  template <class L>
  SAMPAN_HD L operator()(const L& p, const L& target) const {
    return (target - 1) * max(log1p(-p), L(-100)) - target * max(log(p), L(-100));
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& p, const L& target, const L& dy) const {
    return dy * (p - target) / max(p * (1 - p), L(1e-12));
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& p, const L& /*target*/, const L& dy) const {
    return dy * (max(log1p(-p), L(-100)) - max(log(p), L(-100)));
  }
};

/// On logits, which is exact however large they are.
struct BinaryCrossEntropyWithLogits {
  double positive_weight;
  SAMPAN_ATTRIBUTES(positive_weight)

  template <class L>
  SAMPAN_HD L operator()(const L& x, const L& target) const {
    const L shared = log1p(exp(-abs(x)));
    return (1 - target) * (max(x, L(0)) + shared) + target * positive_weight * (max(-x, L(0)) + shared);
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& x, const L& target, const L& dy) const {
    return dy * ((1 - target) * Sigmoid{}(x)-target * positive_weight * Sigmoid{}(-x));
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& x, const L& /*target*/, const L& dy) const {
    return dy * (Softplus{}(-x) * positive_weight - Softplus{}(x));
  }
};

}  // namespace sampan::detail::functor
