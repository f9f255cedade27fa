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
  forward_then_backward,    ///< F-then-B: all M, since every forward pass comes first
  one_forward_one_backward  ///< 1F1B: at most S - s, after which backward and forward passes take turns
};

/// Options of a pipeline.
struct PipelineOptions {
  /// How many a batch is cut into, without its fillers: the `accumulation_steps` of data::Batching. There are fewer if
  /// it lacks the samples, since each has one at least, or two if the model has batch norm.
  Index micro_batches = 1;
  PipelineSchedule schedule = PipelineSchedule::one_forward_one_backward;
};

}  // namespace dist

namespace detail {

dist::PipelineOptions checked_pipeline_options(const dist::PipelineOptions& options);

/// One stage's forward or backward pass over one micro-batch.
struct StagePass {
  bool is_forward;
  Index micro_batch;
};

std::vector<StagePass> passes_of_stage(dist::PipelineSchedule schedule, Index stage, Index stages, Index micro_batches);

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/pipeline/impl/schedule.ipp>
#endif
