// The bodies of optim/layerwise.hpp.
#pragma once

#include <sampan/optim/layerwise.hpp>

namespace sampan::optim {

SAMPAN_BODY void Lamb::validate() const {
  detail::check_moments(*this);
  detail::check_setting(name, "weight_decay", weight_decay);
}

SAMPAN_BODY void LarsMomentum::validate() const {
  detail::check_setting(name, "momentum", momentum, 1);
  detail::check_positive(name, "trust", trust);
  detail::check_setting(name, "weight_decay", weight_decay);
  detail::check_setting(name, "epsilon", epsilon);
}

}  // namespace sampan::optim
