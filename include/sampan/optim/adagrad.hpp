// Rules that divide by the root of the squared gradients so far. p is the parameter, and g its gradient.
#pragma once

#include <sampan/optim/policy.hpp>

namespace sampan::optim {

/// h += g^2;  p -= lr g / (sqrt(h) + epsilon)    (Duchi, Hazan and Singer, 2011)
///
/// PyTorch's epsilon is 1e-10 by default.
struct Adagrad {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "adagrad";
  static constexpr bool squares_gradient = true;
  static constexpr std::array state{"squares"};
  static constexpr bool rests_without_gradient = true;

  double lr = 1e-2;
  double epsilon = 1e-6;
  double initial_accumulator = 0;  ///< where h starts

  void validate() const;

  template <class L>
  SAMPAN_HD void update(const Step& step, L& value, L& gradient, L& squares) const {
    squares += gradient * gradient;
    value -= step.lr * gradient / (sqrt(squares + initial_accumulator) + epsilon);
  }
};

/// h = rho h + (1 - rho) g^2;  p -= lr g / (sqrt(h) + epsilon)
///
/// This is PyTorch's plain RMSprop.
struct DecayedAdagrad {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "decayed_adagrad";
  static constexpr bool squares_gradient = true;
  static constexpr std::array state{"mean_square"};

  double lr = 1e-3;
  double rho = 0.95;
  double epsilon = 1e-6;

  void validate() const;

  template <class L>
  SAMPAN_HD void update(const Step& step, L& value, L& gradient, L& mean_square) const {
    mean_square = rho * mean_square + (1 - rho) * gradient * gradient;
    value -= step.lr * gradient / (sqrt(mean_square) + epsilon);
  }
};

/// r = rho r + (1 - rho) g^2;  v = momentum v + lr g / sqrt(r + epsilon);  p -= v
///
/// PyTorch's defaults are 0.99 for rho and 1e-8 for epsilon. Paddle does not clamp r - a^2.
struct RmsProp {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "rmsprop";
  static constexpr bool squares_gradient = true;
  static constexpr std::array state{"mean_square", "velocity", "mean"};

  double lr = 1e-3;
  double rho = 0.95;
  double epsilon = 1e-6;
  double momentum = 0;
  bool centered = false;      ///< a = rho a + (1 - rho) g, and max(r - a^2, 0) stands for r under the root
  bool like_pytorch = false;  ///< v = momentum v + g / (sqrt(r) + epsilon);  p -= lr v

  void validate() const;

  SAMPAN_HD int states_in_use() const { return centered ? 3 : momentum != 0 ? 2 : 1; }

  /// One formula serves all forms, so that the loop has no branches.
  struct Constants {
    double mean_rate;
    double epsilon_inside;
    double epsilon_outside;
    double lr_inside;
    double lr_outside;
  };

  SAMPAN_HD Constants prepare(const Step& step) const {
    const double mean_rate = centered ? 1 - rho : 0;
    return like_pytorch ? Constants{mean_rate, 0, epsilon, 1, step.lr} : Constants{mean_rate, epsilon, 0, step.lr, 1};
  }

  template <class L>
  SAMPAN_HD void update(const Constants& form, L& value, L& gradient, L& mean_square, L& velocity, L& mean) const {
    mean_square = rho * mean_square + (1 - rho) * gradient * gradient;
    mean = rho * mean + form.mean_rate * gradient;
    const L root = sqrt(max(mean_square - mean * mean, L(0)) + form.epsilon_inside) + form.epsilon_outside;
    velocity = momentum * velocity + form.lr_inside * gradient / root;
    value -= form.lr_outside * velocity;
  }
};

}  // namespace sampan::optim

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/adagrad.ipp>
#endif
