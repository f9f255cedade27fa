// Cutting an order into batches.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <sampan/data/samplers.hpp>
#include <utility>
#include <vector>

namespace sampan {
namespace data {

/// What becomes of the samples at the end of an epoch that do not fill a batch.
enum class LastBatch : std::uint8_t {
  normal,  ///< they make a short batch
  drop,    ///< they are left out
  fill,    ///< the epoch's first samples, marked as fillers, make the batch whole
};

/// How one rank's share of an optimizer step becomes the loader's batches. A pipeline takes all the micro-batches of a
/// step at once, and needs them whole; any other loop takes one at a time.
struct Batching {
  Index micro_batch = 1;
  Index accumulation_steps = 1;
  Index pipeline_stages = 1;
  bool drop_last = false;

  /// Of the loader's batches.
  Index batch_size() const { return checked().micro_batch * (pipeline_stages > 1 ? accumulation_steps : 1); }
  /// How many of them make a step: the `steps` of optim::GradientMerge.
  Index batches_per_step() const { return checked().pipeline_stages > 1 ? 1 : accumulation_steps; }
  LastBatch last_batch() const;

 private:
  const Batching& checked() const;
};

}  // namespace data

namespace detail {

Index batch_count(const char* sampler, Index samples, Index batch_size, data::LastBatch last_batch);
std::vector<data::Selection> cut_into_batches(const data::Selection& all, Index batch_size, data::LastBatch last_batch);

}  // namespace detail

namespace data {

/// Cuts a sampler's order into batches.
template <AnySampler Sampler>
class BatchSampler : public detail::AroundSampler<Sampler> {
 public:
  BatchSampler(Sampler sampler, std::integral auto batch_size, LastBatch last_batch = LastBatch::normal)
      : detail::AroundSampler<Sampler>(std::move(sampler)),
        batch_size_(detail::checked_count("BatchSampler: the batch size", batch_size, 1)),
        last_batch_(last_batch) {}
  BatchSampler(Sampler sampler, const Batching& batching)
      : BatchSampler(std::move(sampler), batching.batch_size(), batching.last_batch()) {}

  Index batch_size() const { return batch_size_; }

  std::vector<Selection> batches(const Epoch& epoch) const {
    return detail::cut_into_batches(this->inner_.order(epoch), batch_size_, last_batch_);
  }

 private:
  Index batch_size_;
  LastBatch last_batch_;
};

}  // namespace data
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/batch_sampler.ipp>
#endif
