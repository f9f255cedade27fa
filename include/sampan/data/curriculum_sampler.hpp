// Curriculum learning: easy samples first.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <sampan/data/batch_sampler.hpp>
#include <sampan/data/curriculum_metric.hpp>
#include <sampan/data/distributed.hpp>
#include <span>
#include <utility>
#include <vector>

namespace sampan {
namespace detail {

/// A curriculum after some steps. Samples that are admitted together form a cluster, which is read in a shuffled order,
/// and shuffled again whenever it runs out.
class CurriculumRun {
 public:
  CurriculumRun(Index samples, std::size_t metrics);

  Index step() const { return step_; }
  const std::vector<Index>& difficulties() const { return difficulties_; }

  /// The samples of the next step.
  std::vector<Index> draw(std::span<const RankedMetric> metrics, std::uint64_t seed, Index count);

 private:
  struct Cluster {
    Index begin;
    Index end;
    Index next;
  };

  /// In place of the count of approvals, once a sample is in a cluster.
  static constexpr int clustered = -1;

  void admit(std::span<const RankedMetric> metrics);

  Index step_ = 0;
  std::vector<Index> difficulties_;
  std::vector<Index> admitted_;
  std::vector<int> approvals_;  ///< for each sample, how many metrics admit it
  std::vector<Index> members_;
  std::vector<Cluster> clusters_;
};

}  // namespace detail

namespace data {

/// Draws each optimizer step's samples, for all ranks together, from those that every metric has admitted by then.
/// Batches are always whole, and an epoch is as many steps as would cover the data set once. The seed is the shard's.
class CurriculumSampler {
 public:
  CurriculumSampler(std::integral auto size, std::vector<CurriculumMetric> metrics, const Batching& batching,
                    const Shard& shard = {})
      : size_(detail::checked_count("CurriculumSampler: the size", size, 1)),
        batch_size_(batching.batch_size()),
        batches_per_step_(batching.batches_per_step()),
        shard_(detail::checked_shard(shard)),
        run_(size_, metrics.size()) {
    for (CurriculumMetric& metric : metrics) metrics_.emplace_back(std::move(metric), size_);
  }

  Index batch_size() const { return batch_size_; }

  /// An epoch follows from all those before it, so going back to one replays them. Not for several threads at once.
  std::vector<Selection> batches(const Epoch& epoch) const;

 private:
  Index size_;
  Index batch_size_;
  Index batches_per_step_;
  Shard shard_;
  std::vector<detail::RankedMetric> metrics_;
  mutable detail::CurriculumRun run_;  ///< at the start of the epoch that was last asked for
};

}  // namespace data
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/curriculum_sampler.ipp>
#endif
