#include <sampan/dist/pipeline.hpp>
#include <utility>

#include "support/catch.hpp"
#include "support/job_cases.hpp"
#include "support/pipeline_cases.hpp"

namespace sampan::test {

TEST_CASE("under every rule, both schedules of a pipeline equal one process on the whole batch", "[threads]") {
  for_each_policy_list([](const char* name, const auto&... policies) {
    for (const dist::PipelineSchedule schedule : both_schedules) {
      CAPTURE(name, schedule);
      manual_seed(1);
      StagedNet plain;
      const std::vector<double> initial = stage_weights(plain);
      dist::Pipeline pipeline{StagedNet(plain), {.micro_batches = 4, .schedule = schedule}};
      optim::Optimizer plain_opt{plain, policies...};
      optim::Optimizer opt{pipeline, policies...};
      // Uneven micro-batches, fillers, fewer samples than stages, and none.
      for (const auto& [size, fillers] : {std::pair{11, 0}, {8, 3}, {2, 0}, {4, 4}, {5, 0}, {16, 0}}) {
        const StageBatch batch = stage_batch(10 * size, size, fillers);
        const Loss<double> expected = plain_opt.minimize(plain, batch, stage_loss);
        const Loss<double> loss = opt.minimize(pipeline, batch, stage_loss);
        CHECK(loss.item() == Approx(expected.item()).epsilon(1e-9));
        CHECK(loss.weight().item() == expected.weight().item());
      }
      CHECK(largest_difference(stage_weights(plain), initial) > 1e-4);
      CHECK(largest_difference(stage_weights(pipeline), stage_weights(plain)) < 1e-10);
      CHECK(opt.steps() == plain_opt.steps());
      CHECK(opt.loss_scale() == plain_opt.loss_scale());
    }
  });
}

}  // namespace sampan::test
