// Adam (Kingma and Ba, 2015). p is the parameter, g its gradient, and t the number of the update.
#pragma once

#include <array>
#include <cmath>
#include <sampan/optim/policy.hpp>

namespace sampan::optim {

/// m = beta1 m + (1 - beta1) g;  v = beta2 v + (1 - beta2) g^2;
/// p -= lr (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + epsilon)
struct Adam {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "adam";
  static constexpr std::array state{"moment1", "moment2"};

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;

  void validate() const {
    detail::check_setting(name, "beta1", beta1, 1);
    detail::check_setting(name, "beta2", beta2, 1);
    if (!(epsilon > 0)) detail::fail<ValueError>(name, ": epsilon must be positive, but it is ", epsilon);
  }

  /// The bias corrections, moved into two constants so that an element costs one root and one division.
  struct Corrected {
    double lr;
    double epsilon;
  };

  SAMPAN_HD Corrected prepare(const Step& step) const {
    const auto t = static_cast<double>(step.count);
    const double root = std::sqrt(1 - std::pow(beta2, t));
    return {step.lr * root / (1 - std::pow(beta1, t)), epsilon * root};
  }

  template <class L>
  SAMPAN_HD void update(const Corrected& corrected, L& value, L& gradient, L& moment1, L& moment2) const {
    moment1 = beta1 * moment1 + (1 - beta1) * gradient;
    moment2 = beta2 * moment2 + (1 - beta2) * gradient * gradient;
    value -= corrected.lr * moment1 / (sqrt(moment2) + corrected.epsilon);
  }
};

}  // namespace sampan::optim
