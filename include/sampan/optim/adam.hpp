// Adam and Adamax (Kingma and Ba, 2015), and AdamW (Loshchilov and Hutter, 2019). p is the parameter, g its gradient,
// and t the number of the update.
#pragma once

#include <cmath>
#include <sampan/engine/cpu/update.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/optim/policy.hpp>
#include <sampan/optim/program.hpp>

namespace sampan::detail {

template <class Rule>
void check_moments(const Rule& rule) {
  check_setting(Rule::name, "beta1", rule.beta1, 1);
  check_setting(Rule::name, "beta2", rule.beta2, 1);
  check_positive(Rule::name, "epsilon", rule.epsilon);
}

/// 1 - beta^count. The power is slow, and soon too small to change the result: it is below exp(-count (1 - beta)).
SAMPAN_HD double bias_correction(double beta, const optim::Step& step) {
  const auto count = static_cast<double>(step.count);
  return count * (1 - beta) > 40 ? 1 : 1 - std::pow(beta, count);
}

/// Adam's direction, with the bias corrections moved into two constants so that an element costs one root and one
/// division.
struct AdamDirection {
  double beta1;
  double beta2;
  double factor;
  double epsilon;

  /// The direction will be `length` times as long.
  template <class Rule>
  SAMPAN_HD static AdamDirection of(const Rule& rule, const optim::Step& step, double length) {
    const double root = std::sqrt(bias_correction(rule.beta2, step));
    return {rule.beta1, rule.beta2, length * root / bias_correction(rule.beta1, step), rule.epsilon * root};
  }

  template <class L>
  SAMPAN_HD L advance(const L& gradient, L& moment1, L& moment2) const {
    moment1 = beta1 * moment1 + (1 - beta1) * gradient;
    moment2 = beta2 * moment2 + (1 - beta2) * gradient * gradient;
    return factor * moment1 / (sqrt(moment2) + epsilon);
  }
};

}  // namespace sampan::detail

namespace sampan::optim {

/// m = beta1 m + (1 - beta1) g;  v = beta2 v + (1 - beta2) g^2;
/// p -= lr (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + epsilon)
///
/// When it is lazy, absent rows stay as they are under any decay, and t still counts for the whole table. PyTorch's
/// SparseAdam is lazy too, but has epsilon elsewhere. So has Paddle for absent rows on the CPU, and there a decay makes
/// a lazy gradient dense.
struct Adam {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "adam";
  static constexpr bool squares_gradient = true;
  static constexpr std::array state{"moment1", "moment2"};

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool lazy = false;  ///< rows that a row-sparse gradient lacks stay as they are, with their moments

  void validate() const { detail::check_moments(*this); }

  SAMPAN_HD detail::AdamDirection prepare(const Step& step) const {
    return detail::AdamDirection::of(*this, step, step.lr);
  }

  template <class L>
  SAMPAN_HD void update(const detail::AdamDirection& direction, L& value, L& gradient, L& moment1, L& moment2) const {
    value -= direction.advance(gradient, moment1, moment2);
  }
};

/// p *= 1 - lr weight_decay, and then Adam's update. A group's `lr_factor` scales both; on the CPU, Paddle's `lr_ratio`
/// scales only the decay.
struct AdamW {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "adamw";
  static constexpr bool squares_gradient = true;
  static constexpr std::array state{"moment1", "moment2"};

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
  bool lazy = false;  ///< as in Adam; those rows do not decay either

  void validate() const {
    detail::check_moments(*this);
    detail::check_setting(name, "weight_decay", weight_decay);
  }

  struct Constants {
    detail::AdamDirection direction;
    double decay;
  };

  SAMPAN_HD Constants prepare(const Step& step) const {
    return {detail::AdamDirection::of(*this, step, step.lr), step.lr * weight_decay};
  }

  template <class L>
  SAMPAN_HD void update(const Constants& constants, L& value, L& gradient, L& moment1, L& moment2) const {
    // Not as a factor: in float, 1 - 1e-8 is 1.
    value -= constants.decay * value + constants.direction.advance(gradient, moment1, moment2);
  }
};

/// m as in Adam;  u = max(|g|, beta2 u + epsilon);  p -= lr m / ((1 - beta1^t) u)
///
/// PyTorch's rate is 0.002 by default.
struct Adamax {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "adamax";
  static constexpr std::array state{"moment", "infinity_norm"};

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool like_pytorch = false;  ///< u = max(|g| + epsilon, beta2 u)

  void validate() const { detail::check_moments(*this); }

  struct Constants {
    double lr;
    double on_gradient;
    double on_norm;
  };

  SAMPAN_HD Constants prepare(const Step& step) const {
    return {step.lr / detail::bias_correction(beta1, step), like_pytorch ? epsilon : 0, like_pytorch ? 0 : epsilon};
  }

  template <class L>
  SAMPAN_HD void update(const Constants& constants, L& value, L& gradient, L& moment, L& norm) const {
    moment = beta1 * moment + (1 - beta1) * gradient;
    norm = max(abs(gradient) + constants.on_gradient, beta2 * norm + constants.on_norm);
    value -= constants.lr * moment / norm;
  }
};

}  // namespace sampan::optim

namespace sampan::detail {

// The commonest lists of policies are a rule alone.
SAMPAN_PREBUILT(void launch(Cpu, const Update<float, Program<optim::Adam>>&));
SAMPAN_PREBUILT(void launch(Cpu, const Update<float, Program<optim::AdamW>>&));

}  // namespace sampan::detail
