// Bounds on the gradient g.
#pragma once

#include <cmath>
#include <sampan/optim/policy.hpp>

namespace sampan::detail {

template <class L>
SAMPAN_HD L clamped(const L& x, double low, double high) {
  return min(max(x, L(low)), L(high));
}

/// A factor that may be too small for a float, as one that undoes a norm of 1e38 is.
struct SmallFactor {
  double first;
  double second;

  SAMPAN_HD static SmallFactor of(double factor) {
    return factor < 0x1p-64 ? SmallFactor{0x1p-64, factor * 0x1p64} : SmallFactor{1, factor};
  }

  template <class L>
  SAMPAN_HD L times(const L& x) const {
    return x * first * second;
  }
};

/// The factor that brings a vector with this sum of squares within `max_norm`.
SAMPAN_HD SmallFactor clip_factor(double squares, double max_norm) {
  const double norm = std::sqrt(squares);
  return SmallFactor::of(norm > max_norm ? max_norm / norm : 1);
}

}  // namespace sampan::detail

namespace sampan::optim {

/// Clamps each element of g to [min, max], which must hold zero.
struct ClipByValue {
  static constexpr Stage stage = Stage::clip;
  static constexpr std::string_view name = "clip_by_value";
  static constexpr bool rests_without_gradient = true;

  double max = 1;
  double min = -max;

  void validate() const {
    if (!detail::is_nan(min) && !detail::is_nan(max) && min <= 0 && max >= 0 && min < max) return;
    detail::fail<ValueError>(name, ": needs min <= 0 <= max and min < max, but max is ", max, " and min is ", min);
  }

  template <class L>
  SAMPAN_HD void update(const Step& /*step*/, L& /*value*/, L& gradient) const {
    gradient = detail::clamped(gradient, min, max);
  }
};

/// g *= min(1, max_norm / |g|), for each parameter on its own.
struct ClipByNorm {
  static constexpr Stage stage = Stage::clip;
  static constexpr std::string_view name = "clip_by_norm";
  static constexpr int sums = 1;
  static constexpr bool rests_without_gradient = true;

  double max_norm = 1;

  void validate() const { detail::check_positive(name, "max_norm", max_norm); }

  SAMPAN_HD detail::SmallFactor prepare(const Step& step) const { return detail::clip_factor(step.sums[0], max_norm); }

  template <class L>
  SAMPAN_HD void measure(const detail::SmallFactor& /*factor*/, L& /*value*/, L& gradient, L* terms) const {
    terms[0] = gradient * gradient;
  }
  template <class L>
  SAMPAN_HD void update(const detail::SmallFactor& factor, L& /*value*/, L& gradient) const {
    gradient = factor.times(gradient);
  }
};

/// g *= min(1, max_norm / N), where N is the norm of the gradients of all parameters together. PyTorch adds 1e-6 to N.
/// Each policy that takes a norm costs one pass that only reads.
struct ClipByGlobalNorm {
  static constexpr Stage stage = Stage::clip;
  static constexpr std::string_view name = "clip_by_global_norm";
  static constexpr int sums = 1;
  static constexpr bool rests_without_gradient = true;

  double max_norm = 1;

  void validate() const { detail::check_positive(name, "max_norm", max_norm); }

  SAMPAN_HD detail::SmallFactor prepare(const Step& step) const {
    return detail::clip_factor(step.totals[0], max_norm);
  }

  template <class L>
  SAMPAN_HD void measure(const detail::SmallFactor& /*factor*/, L& /*value*/, L& gradient, L* terms) const {
    terms[0] = gradient * gradient;
  }
  template <class L>
  SAMPAN_HD void update(const detail::SmallFactor& factor, L& /*value*/, L& gradient) const {
    gradient = factor.times(gradient);
  }
};

}  // namespace sampan::optim
