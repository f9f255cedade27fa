// The order in which a pipeline's stages take the micro-batches of a step.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/core/error.hpp>
#include <vector>

namespace sampan {
namespace dist {

/// Both give the same bits. They differ in how many of M micro-batches stage s of S holds for backward.
enum class PipelineSchedule : std::uint8_t {
  forward_then_backward,    ///< F-then-B: all M
  one_forward_one_backward  ///< 1F1B: at most S - s
};

/// Options of a pipeline.
struct PipelineOptions {
  /// How many a batch is cut into, if it has the samples: the `accumulation_steps` of data::Batching.
  Index micro_batches = 1;
  PipelineSchedule schedule = PipelineSchedule::one_forward_one_backward;
};

}  // namespace dist

namespace detail {

inline dist::PipelineOptions checked_pipeline_options(const dist::PipelineOptions& options) {
  if (options.micro_batches < 1) {
    fail<ValueError>("Pipeline: micro_batches must be 1 or more, but is ", options.micro_batches);
  }
  return options;
}

/// One stage's forward or backward pass over one micro-batch.
struct StagePass {
  bool is_forward;
  Index micro_batch;
};

inline std::vector<StagePass> passes_of_stage(dist::PipelineSchedule schedule, Index stage, Index stages,
                                              Index micro_batches) {
  const Index most_held = schedule == dist::PipelineSchedule::forward_then_backward ? micro_batches : stages - stage;
  std::vector<StagePass> passes;
  for (Index oldest = 0, next = 0; oldest < micro_batches; ++oldest) {
    for (; next < std::min(oldest + most_held, micro_batches); ++next) passes.push_back({true, next});
    passes.push_back({false, oldest});
  }
  return passes;
}

}  // namespace detail
}  // namespace sampan
