// The bodies of ops/batch_norm.hpp.
#pragma once

#include <sampan/ops/batch_norm.hpp>

namespace sampan::detail {

SAMPAN_BODY bool report_norm(const NormState& state) {
  Watcher* const watcher = thread_context().watcher;
  if (watcher == nullptr) return false;
  watcher->note("batch_norm", state.training ? 1 : 0);
  report_reads("batch_norm", {&state.weight, &state.bias},
               {keep_if(!state.training, state.running_mean), keep_if(!state.training, state.running_variance)});
  return watcher->replaying();
}

SAMPAN_BODY void NormGradients::give(const BackwardStep& step) && {
  if (step.wants(0)) step.give(0, std::move(x));
  if (step.wants(1)) step.give(1, std::move(weight));
  if (step.wants(2)) step.give(2, std::move(bias));
}

}  // namespace sampan::detail
