// The optimizer's policies, which trainers and parameter servers must agree on.
#pragma once

#include <sampan/optim/adagrad.hpp>
#include <sampan/optim/decay.hpp>

#include "mobilenet_ssd/flags.hpp"

namespace ssd {

inline sampan::optim::RmsProp rule_for(const Flags& flags) { return {.lr = flags.learning_rate}; }
inline constexpr sampan::optim::L2Decay weight_decay{5e-5};

/// Runs as a parameter server with them, until the trainers have left.
void serve(const Flags& flags);

}  // namespace ssd
