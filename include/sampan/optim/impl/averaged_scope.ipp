// The bodies of optim/averaged_scope.hpp.
#pragma once

#include <sampan/optim/averaged_scope.hpp>

namespace sampan::optim {

SAMPAN_BODY AveragedScope::AveragedScope(std::shared_ptr<detail::OptimizerEngine> engine, std::string_view averager)
    : engine_(std::move(engine)), own_writes_(*engine_) {
  engine_->refuse_averaged("call averaged() again");
  if (engine_->exchange != nullptr) engine_->exchange->set_averaged(true);
  for (const detail::PolicyInfo& policy : engine_->layout.policies) {
    if (policy.name != averager) continue;
    engine_->parameters.for_each([&](const detail::Tracked& tracked) {
      if (!tracked.is_seen_by(policy) || tracked.updates() == 0) return;
      swaps_.push_back({tracked.value, tracked.value.copied_to(tracked.value.memory()),
                        tracked.slot_of(tracked.state, policy.first_state)});
    });
  }
  // Only now, so that running out of memory for the copies changes nothing.
  for (const Swap& swap : swaps_) swap.value.overwrite(swap.average);
  engine_->averaged = true;
}

SAMPAN_BODY AveragedScope::~AveragedScope() {
  try {
    for (const Swap& swap : swaps_) swap.value.overwrite(swap.live);
    engine_->averaged = false;
    if (engine_->exchange != nullptr) engine_->exchange->set_averaged(false);
  } catch (const Error&) {
    // The device has failed. The optimizer goes on refusing to step or save.
  }
}

}  // namespace sampan::optim
