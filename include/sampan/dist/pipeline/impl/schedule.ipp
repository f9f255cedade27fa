// The bodies of dist/pipeline/schedule.hpp.
#pragma once

#include <sampan/dist/pipeline/schedule.hpp>

namespace sampan::detail {

SAMPAN_BODY dist::PipelineOptions checked_pipeline_options(const dist::PipelineOptions& options) {
  if (options.micro_batches < 1) {
    fail<ValueError>("Pipeline: micro_batches must be 1 or more, but is ", options.micro_batches);
  }
  return options;
}

SAMPAN_BODY std::vector<StagePass> passes_of_stage(dist::PipelineSchedule schedule, Index stage, Index stages,
                                                   Index micro_batches) {
  const Index most_held = schedule == dist::PipelineSchedule::forward_then_backward ? micro_batches : stages - stage;
  std::vector<StagePass> passes;
  for (Index oldest = 0, next = 0; oldest < micro_batches; ++oldest) {
    for (; next < std::min(oldest + most_held, micro_batches); ++next) passes.push_back({true, next});
    passes.push_back({false, oldest});
  }
  return passes;
}

}  // namespace sampan::detail
