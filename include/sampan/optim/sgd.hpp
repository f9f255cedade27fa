// Gradient descent, without and with momentum. p is the parameter, and g its gradient.
#pragma once

#include <sampan/engine/cpu/update.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/optim/policy.hpp>
#include <sampan/optim/program.hpp>

namespace sampan::optim {

/// p -= lr g
struct Sgd {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "sgd";
  static constexpr bool rests_without_gradient = true;

  double lr = 1e-3;

  template <class L>
  SAMPAN_HD void update(const Step& step, L& value, L& gradient) const {
    value -= step.lr * gradient;
  }
};

/// g += weight_decay p;  v = momentum v + g;  p -= lr v, or with Nesterov's form, p -= lr (g + momentum v)
///
/// PyTorch's SGD is the same, but its momentum is 0 by default.
struct Momentum {
  static constexpr Stage stage = Stage::rule;
  static constexpr std::string_view name = "momentum";
  static constexpr std::array state{"velocity"};

  double lr = 1e-3;
  double momentum = 0.9;
  bool nesterov = false;
  double weight_decay = 0;

  void validate() const {
    detail::check_setting(name, "momentum", momentum, 1);
    detail::check_setting(name, "weight_decay", weight_decay);
  }

  template <class L>
  SAMPAN_HD void update(const Step& step, L& value, L& gradient, L& velocity) const {
    const L decayed = gradient + weight_decay * value;
    velocity = momentum * velocity + decayed;
    value -= step.lr * (nesterov ? decayed + momentum * velocity : velocity);
  }
};

}  // namespace sampan::optim

namespace sampan::detail {

// The commonest lists of policies are a rule alone.
SAMPAN_PREBUILT(void launch(Cpu, const Update<float, Program<optim::Sgd>>&));
SAMPAN_PREBUILT(void launch(Cpu, const Update<float, Program<optim::Momentum>>&));

}  // namespace sampan::detail
