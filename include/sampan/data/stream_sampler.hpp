// How a stream is shuffled, dealt to ranks and cut into batches.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <sampan/data/batch_sampler.hpp>
#include <sampan/data/distributed.hpp>
#include <sampan/data/epoch_plan.hpp>

namespace sampan {
namespace data {

/// Options of a StreamSampler.
struct StreamOptions {
  /// How many records wait at a time; each sample is a random one of them. With one, the order is the stream's.
  Index shuffle_buffer = 1;
  LastBatch last_batch = LastBatch::normal;
  /// Every rank reads and shuffles all the records, and decodes only its own.
  std::optional<Shard> shard = std::nullopt;
};

/// The sampler of a DataLoader over a Stream. The loader reads the stream once when it is made, to count and digest it;
/// of one that has `size()`, only the first 256 records. A stream whose length then changes is an IoError. Workers read
/// in turn, and decode side by side. A resume reads from the start up to its position, without decoding.
class StreamSampler {
 public:
  explicit StreamSampler(std::integral auto batch_size, const StreamOptions& options = {})
      : batch_size_(detail::checked_count("StreamSampler: the batch size", batch_size, 1)), options_(options) {
    detail::checked_count("StreamSampler: shuffle_buffer", options.shuffle_buffer, 1);
    if (options.shard) detail::checked_shard(*options.shard);
  }

  Index batch_size() const { return batch_size_; }
  const StreamOptions& options() const { return options_; }

 private:
  Index batch_size_;
  StreamOptions options_;
};

}  // namespace data

namespace detail {

/// What EpochPlan is to a data set. It lists nothing, so that memory does not grow with the stream.
class StreamPlan {
 public:
  StreamPlan(const data::StreamSampler& sampler, const data::Epoch& epoch, const ShardSeed& shard_seed, Index records);
  bool serves(const data::Epoch& epoch, std::uint64_t shard_seed, Index records) const;

  const data::StreamSampler& sampler() const { return sampler_; }
  const data::Epoch& epoch() const { return epoch_; }
  data::Shard shard() const { return sampler_.options().shard.value_or(data::Shard{}); }
  std::optional<std::uint64_t> shard_seed() const { return shard_seed_.taken(); }
  std::uint64_t order_seed() const { return shard_seed().value_or(epoch_.seed); }
  static bool is_private() { return false; }
  Index dataset_size() const { return records_; }
  /// With the shard's filler, but not the last batch's.
  Index own_samples() const { return shard_size(shard(), records_); }
  Index size() const { return batches_; }

  /// Checkpoints hold it, so the formula cannot change.
  std::uint64_t fingerprint() const;

 private:
  data::StreamSampler sampler_;
  data::Epoch epoch_;
  ShardSeed shard_seed_;
  Index records_;
  Index batches_ = 0;
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/stream_sampler.ipp>
#endif
