// Rules that scale each parameter's step by its norm. p is the parameter, g its gradient, and |x| the norm of a tensor.
#pragma once

#include <cmath>
#include <sampan/optim/adam.hpp>
#include <sampan/optim/clip.hpp>

namespace sampan::optim {

/// d = Adam's direction + weight_decay p;  p -= lr q d, where q = |p| / |d|, or 1 if either norm is zero or a
/// group has set the decay to zero    (You and others, 2020)
///
/// The rule's own `weight_decay = 0` keeps q, here and in LarsMomentum. In Paddle, q is 1 wherever the decay is zero.
struct Lamb {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "lamb";
  static constexpr std::array state{"moment1", "moment2"};
  static constexpr int sums = 2;

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-6;
  double weight_decay = 0.01;
  bool always_adapt = false;  ///< uses q also in such a group

  void validate() const;

  struct Constants {
    detail::AdamDirection adam;
    double lr;
  };

  SAMPAN_HD Constants prepare(const Step& step) const {
    const bool adapts = (!step.exempt_from_decay || always_adapt) && step.sums[0] > 0 && step.sums[1] > 0;
    return {detail::AdamDirection::of(*this, step, 1), step.lr * (adapts ? std::sqrt(step.sums[0] / step.sums[1]) : 1)};
  }

  template <class L>
  SAMPAN_HD void measure(const Constants& constants, L& value, L& gradient, L& moment1, L& moment2, L* terms) const {
    const L direction = constants.adam.advance(gradient, moment1, moment2) + weight_decay * value;
    terms[0] = value * value;
    terms[1] = direction * direction;
  }

  template <class L>
  SAMPAN_HD void update(const Constants& constants, L& value, L& gradient, L& moment1, L& moment2) const {
    value -= constants.lr * (constants.adam.advance(gradient, moment1, moment2) + weight_decay * value);
  }
};

/// v = momentum v + lr q (g + weight_decay p);  p -= v, where q = trust |p| / (|g| + weight_decay |p| + epsilon), or 1
/// if either norm is zero or a group has set the decay to zero    (You, Gitman and Ginsburg, 2017)
///
/// On the CPU, Paddle's q is 1 wherever the decay is zero.
struct LarsMomentum {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "lars_momentum";
  static constexpr std::array state{"velocity"};
  static constexpr int sums = 2;

  double lr = 1e-3;
  double momentum = 0.9;
  double trust = 1e-3;
  double weight_decay = 5e-4;
  double epsilon = 0;

  void validate() const;

  SAMPAN_HD detail::SmallFactor prepare(const Step& step) const {
    const double value_norm = std::sqrt(step.sums[0]);
    const double gradient_norm = std::sqrt(step.sums[1]);
    if (step.exempt_from_decay || value_norm == 0 || gradient_norm == 0) return detail::SmallFactor::of(step.lr);
    return detail::SmallFactor::of(step.lr * trust * value_norm /
                                   (gradient_norm + weight_decay * value_norm + epsilon));
  }

  template <class L>
  SAMPAN_HD void measure(const detail::SmallFactor& /*local_lr*/, L& value, L& gradient, L& /*velocity*/,
                         L* terms) const {
    terms[0] = value * value;
    terms[1] = gradient * gradient;
  }

  template <class L>
  SAMPAN_HD void update(const detail::SmallFactor& local_lr, L& value, L& gradient, L& velocity) const {
    velocity = momentum * velocity + local_lr.times(gradient + weight_decay * value);
    value -= velocity;
  }
};

}  // namespace sampan::optim

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/layerwise.ipp>
#endif
