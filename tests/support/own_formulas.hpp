// Functors and policies such as a user writes. cuda/own_kernels.cu makes their GPU kernels, for the tests that the host
// compiler builds.
#pragma once

#include <array>
#include <sampan/optim/policy.hpp>
#include <string_view>

namespace sampan::test {

struct Cubed {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x * x * x;
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return 3 * x * x * dy;
  }
};

/// Its derivative uses everything that a lane has. It is not the forward formula's, which second derivatives do not
/// need.
struct EveryLaneFunction {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x;
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    L slope = fma(sqrt(x), exp(x), expm1(-x)) + log(x) * log1p(x) - tanh(x) / erf(x);
    slope += sin(x) * cos(x) + pow(x, x) + floor(4 * x) * abs(x - 0.5);
    slope *= min(x, L(0.6)) + max(x, L(0.4));
    slope -= where((x > L(0.2) && x <= L(0.75)) || !(x != L(0.9)), x * x, L(1));
    slope /= where(x >= L(0.5) || x < L(0.2), x, 1 + x);
    return dy * slope;
  }
};

struct GpuMapFormula {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return where(a < b, a * 3 - b, a + b);
  }
};

/// The rule of docs/guide/optimizers.md.
struct Lion {
  static constexpr optim::Stage stage = optim::Stage::rule;
  static constexpr std::string_view name = "lion";
  static constexpr std::array state{"moment"};

  double lr = 1e-4;
  double beta1 = 0.9;
  double beta2 = 0.99;

  template <class L>
  SAMPAN_HD void update(const optim::Step& step, L& value, L& gradient, L& moment) const {
    const L blend = beta1 * moment + (1 - beta1) * gradient;
    value -= step.lr * where(blend > L(0), L(1), where(blend < L(0), L(-1), L(0)));
    moment = beta2 * moment + (1 - beta2) * gradient;
  }
};

struct DoubleGradient {
  static constexpr optim::Stage stage = optim::Stage::transform;
  static constexpr std::string_view name = "double_gradient";
  template <class L>
  SAMPAN_HD void update(const optim::Step& /*step*/, L& /*value*/, L& gradient) const {
    gradient *= 2;
  }
};

/// Adds the sum of the gradients so far, to show that it has state of its own.
struct AddHistory {
  static constexpr optim::Stage stage = optim::Stage::adjust;
  static constexpr std::string_view name = "add_history";
  static constexpr std::array state{"total"};
  template <class L>
  SAMPAN_HD void update(const optim::Step& /*step*/, L& value, L& gradient, L& total) const {
    total += gradient;
    value += total;
  }
};

/// A built-in policy as a user's own, so that a list with it is fused at compile time.
template <class Policy>
struct Fused : Policy {};

}  // namespace sampan::test
