// The bodies of optim/adagrad.hpp.
#pragma once

#include <sampan/optim/adagrad.hpp>

namespace sampan::optim {

SAMPAN_BODY void Adagrad::validate() const {
  detail::check_positive(name, "epsilon", epsilon);
  detail::check_setting(name, "initial_accumulator", initial_accumulator);
}

SAMPAN_BODY void DecayedAdagrad::validate() const {
  detail::check_setting(name, "rho", rho, 1);
  detail::check_positive(name, "epsilon", epsilon);
}

SAMPAN_BODY void RmsProp::validate() const {
  detail::check_setting(name, "rho", rho, 1);
  detail::check_positive(name, "epsilon", epsilon);
  detail::check_setting(name, "momentum", momentum, 1);
}

}  // namespace sampan::optim
