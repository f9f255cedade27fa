// The bodies of data/epoch_plan.hpp.
#pragma once

#include <sampan/data/epoch_plan.hpp>

namespace sampan::detail {

SAMPAN_BODY void mix_into(std::uint64_t& hash, Index number) {
  hash = (hash + static_cast<std::uint64_t>(number) + 1) * 0x9E3779B97F4A7C15U;
  hash ^= hash >> 32;
}

SAMPAN_BODY bool EpochPlan::serves(const data::Epoch& epoch, std::uint64_t shard_seed, Index dataset_size) const {
  return epoch.seed == epoch_.seed && epoch.number == epoch_.number && dataset_size == dataset_size_ &&
         shard_seed == shard_seed_.taken().value_or(shard_seed);
}

SAMPAN_BODY SAMPAN_NOINLINE std::uint64_t EpochPlan::fingerprint() const {
  std::uint64_t hash = 0;
  const auto mix = [&](Index number) { mix_into(hash, number); };
  for (const data::Selection& batch : batches_) {
    mix(batch.size());
    mix(batch.fillers);
    for (const Index index : batch.indices) mix(index);
    for (const Index difficulty : batch.difficulties) mix(difficulty);
  }
  return hash;
}

SAMPAN_BODY SAMPAN_NOINLINE void EpochPlan::check_and_count() {
  if (batches_.empty()) fail<ValueError>("DataLoader: the sampler gives no batch of the ", dataset_size_, " samples");
  Index seen = 0;
  for (const data::Selection& batch : batches_) {
    for (const Index index : batch.indices) {
      if (index >= 0 && index < dataset_size_) continue;
      fail<ValueError>("DataLoader: the sampler asks for sample ", index, ", but the data set has ", dataset_size_,
                       "; make the sampler with this data set's size()");
    }
    samples_before_.push_back(std::exchange(seen, seen + batch.size()));
  }
}

}  // namespace sampan::detail
