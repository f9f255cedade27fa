// Policies that keep an average of the parameter p. t is the number of the update.
#pragma once

#include <cmath>
#include <cstdint>
#include <sampan/optim/policy.hpp>

namespace sampan::detail {

/// Moves `mean` a `share` of the way to `value`. A constant stays as it is, even an infinite one such as a mask's.
template <class L>
SAMPAN_HD void approach(L& mean, const L& value, double share) {
  mean = where(value == mean, mean, mean + share * (value - mean));
}

}  // namespace sampan::detail

namespace sampan::optim {

/// e = d e + (1 - d) p, from zero; the average is e / (1 - the product of all d so far). PyTorch's starts as p instead,
/// and Paddle divides by 1 - d^t even under a warm-up.
///
/// This and ModelAverage follow every parameter and buffer in every update, even one that is frozen, so their t counts
/// the optimizer's updates. Until its own first update, a parameter counts as having always had its present value.
struct Ema {
  static constexpr Stage stage = Stage::averager;
  static constexpr std::string_view name = "ema";
  static constexpr std::array state{"average"};
  static constexpr std::array scalars{"weight"};

  double decay = 0.999;  ///< d
  bool warmup = false;   ///< d = min(decay, t / (9 + t))

  void validate() const { detail::check_setting(name, "decay", decay, 1); }

  SAMPAN_HD double prepare(const Step& step, double& weight) const {
    const double early = static_cast<double>(step.count) / static_cast<double>(9 + step.count);
    const double d = warmup && early < decay ? early : decay;
    weight = d * weight + (1 - d);
    return (1 - d) / weight;
  }

  template <class L>
  SAMPAN_HD void update(double share, L& value, L& /*gradient*/, L& average) const {
    detail::approach(average, value, share);
  }
};

/// The mean of p over the last closed window and the open one. A window closes once it is at least `min_window` long,
/// and at least min(max_window, floor(rate t)).
struct ModelAverage {
  static constexpr Stage stage = Stage::averager;
  static constexpr std::string_view name = "model_average";
  static constexpr std::array state{"average", "open_average"};
  static constexpr std::array scalars{"open_length", "closed_length"};
  static constexpr bool starts_at_value = true;

  double rate = 0.15;
  std::int64_t min_window = 10000;
  std::int64_t max_window = 10000;

  void validate() const;

  struct Shares {
    double of_both;
    double of_open;
    bool closes;
  };

  SAMPAN_HD Shares prepare(const Step& step, double& open_length, double& closed_length) const {
    const double length = ++open_length;
    const bool closes =
        length >= static_cast<double>(min_window) &&
        (length >= static_cast<double>(max_window) || length >= std::floor(rate * static_cast<double>(step.count)));
    const Shares shares{1 / (length + closed_length), 1 / length, closes};
    if (closes) {
      closed_length = length;
      open_length = 0;
    }
    return shares;
  }

  template <class L>
  SAMPAN_HD void update(const Shares& shares, L& value, L& /*gradient*/, L& average, L& open_average) const {
    detail::approach(average, value, shares.of_both);
    detail::approach(open_average, value, shares.of_open);
    if (shares.closes) average = open_average;
  }
};

/// After every `steps` updates:  s += alpha (p - s);  p = s, where s starts as p    (Zhang and others, 2019)
/// A write to p from outside, such as a load of weights, starts s again from there. A checkpoint that holds the
/// optimizer brings its own s, even if the weights come from another file. Paddle's s starts one update later.
struct Lookahead {
  static constexpr Stage stage = Stage::adjust;
  static constexpr std::string_view name = "lookahead";
  static constexpr std::array state{"slow"};
  static constexpr bool starts_at_value = true;

  double alpha = 0.5;
  std::int64_t steps = 5;

  void validate() const;

  SAMPAN_HD bool idle(const Step& step) const { return step.count % steps != 0; }

  template <class L>
  SAMPAN_HD void update(const Step& /*step*/, L& value, L& /*gradient*/, L& slow) const {
    detail::approach(slow, value, alpha);
    value = slow;
  }
};

}  // namespace sampan::optim

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/averagers.ipp>
#endif
