#include <algorithm>
#include <sampan/dist/pipeline/schedule.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace sampan::test {
namespace {

std::string schedule_text(dist::PipelineSchedule schedule, Index stage, Index stages, Index micro_batches) {
  std::string order;
  for (const detail::StagePass& pass : detail::passes_of_stage(schedule, stage, stages, micro_batches)) {
    order += detail::text(pass.is_forward ? "F" : "B", pass.micro_batch, " ");
  }
  return order;
}

/// Some forward passes, then pairs of a forward pass and the oldest backward one, then the remaining backward ones.
std::string schedule_by_phases(Index warm_up, Index micro_batches) {
  std::string order;
  for (Index i = 0; i < warm_up; ++i) order += detail::text("F", i, " ");
  for (Index i = warm_up; i < micro_batches; ++i) order += detail::text("F", i, " B", i - warm_up, " ");
  for (Index i = micro_batches - warm_up; i < micro_batches; ++i) order += detail::text("B", i, " ");
  return order;
}

}  // namespace

TEST_CASE("a pipeline's schedules have their published orders, for any number of micro-batches") {
  using enum dist::PipelineSchedule;
  CHECK(schedule_text(forward_then_backward, 1, 3, 3) == "F0 F1 F2 B0 B1 B2 ");
  CHECK(schedule_text(one_forward_one_backward, 0, 3, 4) == "F0 F1 F2 B0 F3 B1 B2 B3 ");
  CHECK(schedule_text(one_forward_one_backward, 2, 3, 2) == "F0 B0 F1 B1 ");
  for (Index stages = 1; stages <= 8; ++stages) {
    for (Index count = 1; count <= 12; ++count) {
      for (Index stage = 0; stage < stages; ++stage) {
        CAPTURE(stages, count, stage);
        REQUIRE(schedule_text(forward_then_backward, stage, stages, count) == schedule_by_phases(count, count));
        REQUIRE(schedule_text(one_forward_one_backward, stage, stages, count) ==
                schedule_by_phases(std::min(stages - stage - 1, count), count));
      }
    }
  }
}

}  // namespace sampan::test
