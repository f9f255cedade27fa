// The bodies of optim/step_control.hpp.
#pragma once

#include <sampan/optim/step_control.hpp>

namespace sampan::optim {

SAMPAN_BODY void LossScaler::validate() const {
  if (!(initial_scale >= 1 && initial_scale <= detail::largest_loss_scale)) {
    detail::fail<ValueError>(name, ": initial_scale must be in [1, 2^64], but it is ", initial_scale);
  }
  if (!(growth >= 1 && backoff > 0 && backoff <= 1)) {
    detail::fail<ValueError>(name, ": needs 0 < backoff <= 1 <= growth, but they are ", backoff, " and ", growth);
  }
  detail::check_positive(name, "growth_interval", static_cast<double>(growth_interval));
  detail::check_positive(name, "backoff_interval", static_cast<double>(backoff_interval));
  detail::check_setting(name, "max_skips", static_cast<double>(max_skips));
}

}  // namespace sampan::optim
