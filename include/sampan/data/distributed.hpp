// Dealing an epoch out to the ranks of a job.
#pragma once

#include <cstdint>
#include <optional>
#include <sampan/data/samplers.hpp>
#include <utility>

namespace sampan {
namespace detail {

/// The seeds that this trainer and rank 0 had when they attached to their job.
struct JobSeeds {
  std::uint64_t own = 0;
  std::uint64_t leader = 0;
};

}  // namespace detail

namespace data {

/// One rank's place among the data-parallel ranks. The stages of one pipeline share a rank.
struct Shard {
  Index rank = 0;
  Index ranks = 1;
  /// Evens the ranks out by leaving out the epoch's last samples, and not with fillers.
  bool drop_last = false;
  /// For the order, and the same on all ranks. Without it, a single rank follows the loader's seed or manual_seed.
  /// Several follow the seed that rank 0 had when it attached to their job, or else 0. They refuse a program that
  /// states any further seed, which might differ from rank to rank. A restored loader without one takes the saved seed.
  std::optional<std::uint64_t> seed = std::nullopt;
  /// Set by a job's shard().
  detail::JobSeeds job_seeds{};
};

}  // namespace data

namespace detail {

const data::Shard& checked_shard(const data::Shard& shard);

/// Whether the only seed at hand is one that the other ranks may not have.
bool lacks_common_seed(const data::Shard& shard, const data::Epoch& epoch);

/// The seed of the order that all ranks share. Where one is lacking, it refuses an order that `is_random`.
std::uint64_t take_shard_seed(const data::Shard& shard, const data::Epoch& epoch, bool is_random);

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
    const bool is_random =
        detail::lacks_common_seed(shard_, epoch) && whole_order({0, epoch.number}) != whole_order({1, epoch.number});
    const Selection all = whole_order({detail::take_shard_seed(shard_, epoch, is_random), epoch.number});
    const Index size = detail::shard_size(shard_, all.size());
    Selection own;
    for (Index place = shard_.rank; own.size() < size; place += shard_.ranks) {
      own.indices.push_back(all.indices[place % all.size()]);
      if (place >= all.size() - all.fillers) ++own.fillers;
    }
    return own;
  }

 private:
  Selection whole_order(const Epoch& common) const {
    const detail::PrivateRandom random(
        {.seed = detail::random_word(detail::random_for(common, detail::LoaderDraw::sampler))});
    return this->inner_.order(common);
  }

  Shard shard_;
};

}  // namespace data
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/distributed.ipp>
#endif
