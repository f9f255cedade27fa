// Batches of samples of about one length, which need little padding.
#pragma once

#include <algorithm>
#include <concepts>
#include <ranges>
#include <sampan/core/element.hpp>
#include <sampan/data/batch_sampler.hpp>
#include <span>
#include <utility>
#include <vector>

namespace sampan::data {

/// Options of a BucketSampler.
struct BucketOptions {
  Index pool = 50;  ///< how many batches are sorted together: more pad less, and mix less
  LastBatch last_batch = LastBatch::normal;
};

/// Has the samples that a BatchSampler would have. Within each pool of whole batches it sorts them by length, and then
/// it shuffles those batches. One that is short or has fillers stays as it is, at the end.
template <AnySampler Sampler>
class BucketSampler : public detail::AroundSampler<BatchSampler<Sampler>> {
 public:
  /// `lengths` has one for each sample of the data set.
  template <std::ranges::input_range Sizes>
    requires std::is_arithmetic_v<std::ranges::range_value_t<Sizes>>
  BucketSampler(Sampler sampler, const Sizes& lengths, std::integral auto batch_size, const BucketOptions& options = {})
      : detail::AroundSampler<BatchSampler<Sampler>>({std::move(sampler), batch_size, options.last_batch}),
        lengths_(std::ranges::begin(lengths), std::ranges::end(lengths)),
        pool_(detail::checked_count("BucketSampler: pool", options.pool, 1)) {
    const auto bad = std::ranges::find_if(lengths_, [](double x) { return !detail::is_finite(x) || x < 0; });
    if (bad != lengths_.end()) {
      detail::fail<ValueError>("BucketSampler: lengths must be finite and not negative, but that of sample ",
                               bad - lengths_.begin(), " is ", *bad);
    }
  }

  void check_dataset_size(Index samples) const {
    this->inner_.check_dataset_size(samples);
    detail::require_one_each("BucketSampler", "lengths", std::ssize(lengths_), samples);
  }

  Index batch_size() const { return this->inner_.batch_size(); }

  std::vector<Selection> batches(const Epoch& epoch) const {
    std::vector<Selection> all = this->inner_.batches(epoch);
    const std::span whole(all.begin(), std::ranges::find_if(all, [&](const Selection& batch) {
                            return batch.size() - batch.fillers < batch_size();
                          }));
    for (std::span left = whole; !left.empty();) {
      const auto count = static_cast<std::size_t>(std::min<Index>(pool_, std::ssize(left)));
      sort_pool(left.first(count));
      left = left.subspan(count);
    }
    // Not by the seed: ranks then meet their long batches at the same step, and none waits for another.
    detail::Draws({0, epoch.number}, detail::LoaderDraw::buckets).shuffle(whole);
    return all;
  }

 private:
  void sort_pool(std::span<Selection> pool) const {
    std::vector<Index> samples;
    for (const Selection& batch : pool) samples.insert(samples.end(), batch.indices.begin(), batch.indices.end());
    for (const Index sample : samples) {
      if (sample >= 0 && sample < std::ssize(lengths_)) continue;
      detail::fail<ValueError>("BucketSampler: the sampler asks for sample ", sample, ", but there are only ",
                               lengths_.size(), " lengths");
    }
    std::stable_sort(samples.begin(), samples.end(), [&](Index a, Index b) { return lengths_[a] < lengths_[b]; });
    auto next = samples.begin();
    for (Selection& batch : pool) {
      for (Index& index : batch.indices) index = *next++;
    }
  }

  std::vector<double> lengths_;
  Index pool_;
};

}  // namespace sampan::data
