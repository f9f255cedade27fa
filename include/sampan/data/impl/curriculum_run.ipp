// The bodies of data/curriculum_run.hpp.
#pragma once

#include <sampan/data/curriculum_run.hpp>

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
