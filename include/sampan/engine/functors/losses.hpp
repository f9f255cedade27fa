// The element-wise loss of (prediction, target) that the SSD loss uses too. arithmetic.hpp describes the protocol.
#pragma once

#include <sampan/engine/attributes.hpp>
#include <sampan/engine/lane.hpp>

namespace sampan::detail::functor {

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

}  // namespace sampan::detail::functor
