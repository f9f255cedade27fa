// Dealing an epoch out to the ranks of a job.
#pragma once

#include <cstdint>
#include <sampan/data/samplers.hpp>
#include <utility>

namespace sampan {
namespace data {

/// One rank's place among the data-parallel ranks. The stages of one pipeline share a rank.
struct Shard {
  Index rank = 0;
  Index ranks = 1;
  /// Evens the ranks out by leaving out the epoch's last samples, and not with fillers.
  bool drop_last = false;
  /// For the order, in place of the loader's seed: ranks that were seeded differently must still agree on it.
  std::uint64_t seed = 0;
};

}  // namespace data

namespace detail {

const data::Shard& checked_shard(const data::Shard& shard);

/// How many samples each rank gets.
Index shard_size(const data::Shard& shard, Index samples);

}  // namespace detail

namespace data {

/// Places rank, rank + ranks, ... of a sampler's order. Past its end the order starts again, as fillers.
template <AnySampler Sampler>
class Distributed : public detail::AroundSampler<Sampler> {
 public:
  Distributed(Sampler sampler, const Shard& shard)
      : detail::AroundSampler<Sampler>(std::move(sampler)), shard_(detail::checked_shard(shard)) {}

  Selection order(const Epoch& epoch) const {
    const Epoch common{shard_.seed, epoch.number};
    const detail::PrivateRandom random(
        {.seed = detail::random_word(detail::random_for(common, detail::LoaderDraw::sampler))});
    const Selection all = this->inner_.order(common);
    const Index size = detail::shard_size(shard_, all.size());
    Selection own;
    for (Index place = shard_.rank; own.size() < size; place += shard_.ranks) {
      own.indices.push_back(all.indices[place % all.size()]);
      if (place >= all.size() - all.fillers) ++own.fillers;
    }
    return own;
  }

 private:
  Shard shard_;
};

}  // namespace data
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/distributed.ipp>
#endif
