// The bodies of optim/averagers.hpp.
#pragma once

#include <sampan/optim/averagers.hpp>

namespace sampan::optim {

SAMPAN_BODY void ModelAverage::validate() const {
  detail::check_setting(name, "rate", rate);
  if (min_window >= 1 && min_window <= max_window) return;
  detail::fail<ValueError>(name, ": needs 1 <= min_window <= max_window, but they are ", min_window, " and ",
                           max_window);
}

SAMPAN_BODY void Lookahead::validate() const {
  if (!detail::is_within(alpha, 0, 1)) detail::fail<ValueError>(name, ": alpha must be in [0, 1], but it is ", alpha);
  detail::check_positive(name, "steps", static_cast<double>(steps));
}

}  // namespace sampan::optim
