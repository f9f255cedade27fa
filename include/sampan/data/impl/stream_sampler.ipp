// The bodies of data/stream_sampler.hpp.
#pragma once

#include <sampan/data/stream_sampler.hpp>

namespace sampan::detail {

SAMPAN_BODY StreamPlan::StreamPlan(const data::StreamSampler& sampler, const data::Epoch& epoch, Index records)
    : sampler_(sampler), epoch_(epoch), records_(records) {
  if (records <= 0) fail<ValueError>("DataLoader: the stream is empty");
  batches_ = batch_count("StreamSampler", own_samples(), sampler.batch_size(), sampler.options().last_batch);
}

SAMPAN_BODY bool StreamPlan::serves(const data::Epoch& epoch, Index records) const {
  return epoch.seed == epoch_.seed && epoch.number == epoch_.number && records == records_;
}

SAMPAN_BODY std::uint64_t StreamPlan::fingerprint() const {
  const data::StreamOptions& options = sampler_.options();
  std::uint64_t hash = shard().seed;
  for (const Index setting :
       {options.shuffle_buffer, static_cast<Index>(options.last_batch), shard().rank, shard().ranks, own_samples()}) {
    mix_into(hash, setting);
  }
  return hash;
}

}  // namespace sampan::detail
