// The bodies of data/curriculum_sampler.hpp.
#pragma once

#include <sampan/data/curriculum_sampler.hpp>

namespace sampan::data {

SAMPAN_BODY std::vector<Selection> CurriculumSampler::batches(const Epoch& epoch) const {
  const Index per_step = batch_size_ * batches_per_step_ * shard_.ranks;
  const Index steps = detail::divide_up(size_, per_step);
  const std::uint64_t seed = detail::take_shard_seed(shard_, epoch, true);
  if (run_.step() > epoch.number * steps || seed != run_seed_) run_ = {size_, metrics_.size()};
  run_seed_ = seed;
  detail::CurriculumRun run = run_;
  while (run.step() < epoch.number * steps) run.draw(metrics_, seed, per_step);
  run_ = run;
  std::vector<Selection> all;
  for (Index step = 0; step < steps; ++step) {
    const Selection drawn{run.draw(metrics_, seed, per_step), 0, std::nullopt, run.difficulties()};
    for (Index batch = 0; batch < batches_per_step_; ++batch) {
      all.push_back(detail::part_of(drawn, (batch * shard_.ranks + shard_.rank) * batch_size_, batch_size_));
    }
  }
  return all;
}

}  // namespace sampan::data
