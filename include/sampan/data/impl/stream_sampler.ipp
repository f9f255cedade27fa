// The bodies of data/stream_sampler.hpp.
#pragma once

#include <sampan/data/stream_sampler.hpp>

namespace sampan::detail {

SAMPAN_BODY StreamPlan::StreamPlan(const data::StreamSampler& sampler, const data::Epoch& epoch,
                                   const ShardSeed& shard_seed, Index records)
    : sampler_(sampler), epoch_(epoch), shard_seed_(shard_seed), records_(records) {
  if (records <= 0) fail<ValueError>("DataLoader: the stream is empty");
  if (sampler.options().shard) {
    take_shard_seed(shard(), {epoch.seed, epoch.number, &shard_seed_}, sampler.options().shuffle_buffer > 1);
  }
  batches_ = batch_count("StreamSampler", own_samples(), sampler.batch_size(), sampler.options().last_batch);
}

SAMPAN_BODY bool StreamPlan::serves(const data::Epoch& epoch, std::uint64_t shard_seed, Index records) const {
  return epoch.seed == epoch_.seed && epoch.number == epoch_.number && records == records_ &&
         shard_seed == shard_seed_.taken().value_or(shard_seed);
}

SAMPAN_BODY std::uint64_t StreamPlan::fingerprint() const {
  const data::StreamOptions& options = sampler_.options();
  std::uint64_t hash = order_seed();
  for (const Index setting :
       {options.shuffle_buffer, static_cast<Index>(options.last_batch), shard().rank, shard().ranks, own_samples()}) {
    mix_into(hash, setting);
  }
  return hash;
}

}  // namespace sampan::detail
