// The bodies of data/curriculum_sampler.hpp.
#pragma once

#include <sampan/data/curriculum_sampler.hpp>

namespace sampan::detail {

SAMPAN_BODY CurriculumRun::CurriculumRun(Index samples, std::size_t metrics)
    : difficulties_(metrics), admitted_(metrics), approvals_(static_cast<std::size_t>(samples)) {}

SAMPAN_BODY std::vector<Index> CurriculumRun::draw(std::span<const RankedMetric> metrics, std::uint64_t seed,
                                                   Index count) {
  Draws draws({seed, 0}, LoaderDraw::curriculum, ++step_);
  admit(metrics);
  if (members_.empty()) {
    fail<ValueError>("curriculum: no sample is easy enough for the first step; raise min_difficulty");
  }
  std::vector<Index> drawn(static_cast<std::size_t>(count));
  for (Index& sample : drawn) {
    // A random member's cluster, so that each has a chance in proportion to its size.
    Cluster& cluster = *std::ranges::upper_bound(clusters_, draws.below(std::ssize(members_)), {}, &Cluster::end);
    if (cluster.next == cluster.end) {
      draws.shuffle(std::span(members_.begin() + cluster.begin, members_.begin() + cluster.end));
      cluster.next = cluster.begin;
    }
    sample = members_[cluster.next++];
  }
  return drawn;
}

SAMPAN_BODY void CurriculumRun::admit(std::span<const RankedMetric> metrics) {
  std::vector<Index> candidates;
  if (step_ == 1) candidates = data::InOrder(approvals_.size()).order({}).indices;
  const auto count = [&](Index sample, int change) {
    if (approvals_[sample] == clustered) return;
    approvals_[sample] += change;
    candidates.push_back(sample);
  };
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    difficulties_[i] = metrics[i].difficulty(step_, difficulties_[i]);
    const Index wanted = metrics[i].admitted(difficulties_[i]);
    while (admitted_[i] < wanted) count(metrics[i].sample(admitted_[i]++), 1);
    while (admitted_[i] > wanted) count(metrics[i].sample(--admitted_[i]), -1);
  }
  const Index begin = std::ssize(members_);
  for (const Index sample : candidates) {
    if (approvals_[sample] != std::ssize(metrics)) continue;
    approvals_[sample] = clustered;
    members_.push_back(sample);
  }
  if (const Index end = std::ssize(members_); end > begin) clusters_.push_back({begin, end, end});
}

}  // namespace sampan::detail

namespace sampan::data {

SAMPAN_BODY std::vector<Selection> CurriculumSampler::batches(const Epoch& epoch) const {
  const Index per_step = batch_size_ * batches_per_step_ * shard_.ranks;
  const Index steps = detail::divide_up(size_, per_step);
  if (run_.step() > epoch.number * steps) run_ = {size_, metrics_.size()};
  detail::CurriculumRun run = run_;
  while (run.step() < epoch.number * steps) run.draw(metrics_, shard_.seed, per_step);
  run_ = run;
  std::vector<Selection> all;
  for (Index step = 0; step < steps; ++step) {
    const Selection drawn{run.draw(metrics_, shard_.seed, per_step), 0, std::nullopt, run.difficulties()};
    for (Index batch = 0; batch < batches_per_step_; ++batch) {
      all.push_back(detail::part_of(drawn, (batch * shard_.ranks + shard_.rank) * batch_size_, batch_size_));
    }
  }
  return all;
}

}  // namespace sampan::data
