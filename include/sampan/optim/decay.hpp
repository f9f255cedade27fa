// Penalties on a parameter p, added to its gradient g after any clipping. The reported loss leaves them out.
#pragma once

#include <sampan/optim/policy.hpp>

namespace sampan::optim {

/// g += weight_decay sign(p)
struct L1Decay {
  static constexpr Stage stage = Stage::transform;
  static constexpr std::string_view name = "l1_decay";

  double weight_decay = 0;

  void validate() const { detail::check_setting(name, "weight_decay", weight_decay); }

  template <class L>
  SAMPAN_HD void update(const Step& /*step*/, L& value, L& gradient) const {
    gradient += weight_decay * where(value > L(0), L(1), where(value < L(0), L(-1), L(0)));
  }
};

/// g += weight_decay p
///
/// A decay is never clipped, and is no part of the reported loss.
struct L2Decay {
  static constexpr Stage stage = Stage::transform;
  static constexpr std::string_view name = "l2_decay";

  double weight_decay = 0;

  void validate() const { detail::check_setting(name, "weight_decay", weight_decay); }

  template <class L>
  SAMPAN_HD void update(const Step& /*step*/, L& value, L& gradient) const {
    gradient += weight_decay * value;
  }
};

}  // namespace sampan::optim
