// FTRL-Proximal (McMahan and others, 2013). p is the parameter, and g its gradient.
#pragma once

#include <sampan/optim/policy.hpp>

namespace sampan::optim {

/// With k = -lr_power:  n' = n + g^2;  z += lr g - p (n'^k - n^k);  n = n';
/// p = (lr l1 sign(z) - z) / (n^k + 2 lr l2) where |z| > lr l1, and 0 elsewhere.
/// This z is the paper's times the rate. With the paper's, a change of the rate would rescale every parameter.
/// An element is left alone while its gradient, or the rate, is zero. Paddle keeps the paper's, adds 1e-10 to l1 and
/// l2, and zeroes an element whose gradients have all been zero.
struct Ftrl {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "ftrl";
  static constexpr bool squares_gradient = true;
  static constexpr std::array state{"squares", "linear"};
  static constexpr bool rests_without_gradient = true;

  double lr = 1e-2;
  double l1 = 0;
  double l2 = 0;
  double lr_power = -0.5;

  void validate() const {
    detail::check_setting(name, "l1", l1);
    detail::check_setting(name, "l2", l2);
    detail::check_positive(name, "-lr_power", -lr_power);
  }

  template <class L>
  SAMPAN_HD void update(const Step& step, L& value, L& gradient, L& squares, L& linear) const {
    const L square = gradient * gradient;
    const L new_squares = squares + square;
    L power = sqrt(new_squares);
    L growth = square / (power + sqrt(squares));  // the difference of the roots, without cancellation
    if (lr_power != -0.5) {
      power = pow(new_squares, L(-lr_power));
      growth = power - pow(squares, L(-lr_power));
    }
    const L new_linear = linear + step.lr * gradient - value * growth;
    const L shrunk = min(max(new_linear, L(-step.lr * l1)), L(step.lr * l1)) - new_linear;

    const auto rests = square == L(0) || L(step.lr) == L(0);
    value = where(rests, value, shrunk / (power + 2 * step.lr * l2));
    linear = where(rests, linear, new_linear);
    squares = where(rests, squares, new_squares);
  }
};

}  // namespace sampan::optim
