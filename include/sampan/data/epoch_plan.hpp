// The batches of one epoch, checked before the first is made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <sampan/data/samplers.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

void mix_into(std::uint64_t& hash, Index number);

class EpochPlan {
 public:
  template <data::AnyBatchSampler Sampler>
  EpochPlan(const Sampler& sampler, const data::Epoch& epoch, const ShardSeed& shard_seed, Index dataset_size)
      : epoch_(epoch), shard_seed_(shard_seed), dataset_size_(dataset_size) {
    if (dataset_size <= 0) fail<ValueError>("DataLoader: the data set is empty");
    check_sampler(sampler, dataset_size);
    // A user's sampler can draw with the random operations, and still be a function of the epoch.
    const PrivateRandom random({.seed = random_word(random_for(epoch, LoaderDraw::sampler))});
    batches_ = sampler.batches({epoch.seed, epoch.number, &shard_seed_});
    check_and_count();
  }

  /// Whether it is still the plan for these.
  bool serves(const data::Epoch& epoch, std::uint64_t shard_seed, Index dataset_size) const;

  const data::Epoch& epoch() const { return epoch_; }
  /// Empty unless the sampler deals to ranks.
  std::optional<std::uint64_t> shard_seed() const { return shard_seed_.taken(); }
  /// Whether a checkpoint must tell nothing of the samples.
  bool is_private() const { return batches_.front().poisson.has_value(); }
  Index dataset_size() const { return dataset_size_; }
  Index size() const { return static_cast<Index>(batches_.size()); }
  const data::Selection& samples(Index batch) const { return batches_[static_cast<std::size_t>(batch)]; }
  Index samples_before(Index batch) const { return samples_before_[static_cast<std::size_t>(batch)]; }

  /// Tells two plans apart. Checkpoints hold it, so the formula cannot change.
  std::uint64_t fingerprint() const;

 private:
  void check_and_count();

  data::Epoch epoch_;
  ShardSeed shard_seed_;
  Index dataset_size_;
  std::vector<data::Selection> batches_;
  std::vector<Index> samples_before_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/epoch_plan.ipp>
#endif
