// The bodies of optim/policy.hpp.
#pragma once

#include <sampan/optim/policy.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_setting(std::string_view policy, const char* setting, double value, double limit) {
  if (is_finite(value) && value >= 0 && value < limit) return;
  fail<ValueError>(policy, ": ", setting, " must be at least 0 and ",
                   limit == highest<double> ? "finite" : text("below ", limit), ", but it is ", value);
}

SAMPAN_BODY void check_positive(std::string_view policy, const char* setting, double value) {
  if (is_nan(value) || value <= 0) fail<ValueError>(policy, ": ", setting, " must be positive, but it is ", value);
}

}  // namespace sampan::detail
