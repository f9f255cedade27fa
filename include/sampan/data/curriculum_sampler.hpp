// Curriculum learning: easy samples first.
#pragma once

#include <concepts>
#include <cstdint>
#include <sampan/data/batch_sampler.hpp>
#include <sampan/data/curriculum_metric.hpp>
#include <sampan/data/curriculum_run.hpp>
#include <sampan/data/distributed.hpp>
#include <utility>
#include <vector>

namespace sampan::data {

/// Draws each optimizer step's samples, for all ranks together, from those that every metric has admitted by then.
/// Batches are always whole, and an epoch is as many steps as would cover the data set once. See Shard for the seed.
///
/// Steps count from 1, and run on from one epoch to the next. Samples that are admitted together form a cluster, and
/// stay admitted. Each draw picks a cluster in proportion to its size, and takes the next of its shuffled order. A
/// batch's `difficulties()` are those of its own step, however far the workers are ahead.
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
  void check_dataset_size(Index samples) const { detail::require_dataset_size("CurriculumSampler", size_, samples); }

 private:
  Index size_;
  Index batch_size_;
  Index batches_per_step_;
  Shard shard_;
  std::vector<detail::RankedMetric> metrics_;
  mutable detail::CurriculumRun run_;  ///< at the start of the epoch that was last asked for
  mutable std::uint64_t run_seed_ = 0;
};

}  // namespace sampan::data

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/curriculum_sampler.ipp>
#endif
