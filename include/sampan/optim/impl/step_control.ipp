// The bodies of optim/step_control.hpp.
#pragma once

#include <sampan/optim/step_control.hpp>

namespace sampan::optim {

SAMPAN_BODY void LossScaler::validate() const {
  if (!detail::is_within(initial_scale, 1, detail::largest_loss_scale)) {
    detail::fail<ValueError>(name, ": initial_scale must be in [1, 2^64], but it is ", initial_scale);
  }
  if (detail::is_nan(growth) || growth < 1 || !detail::is_within(backoff, 0, 1) || backoff == 0) {
    detail::fail<ValueError>(name, ": needs 0 < backoff <= 1 <= growth, but they are ", backoff, " and ", growth);
  }
  detail::check_positive(name, "growth_interval", static_cast<double>(growth_interval));
  detail::check_positive(name, "backoff_interval", static_cast<double>(backoff_interval));
  detail::check_setting(name, "max_skips", static_cast<double>(max_skips));
}

}  // namespace sampan::optim
