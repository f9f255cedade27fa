// The bodies of data/distributed.hpp.
#pragma once

#include <sampan/data/distributed.hpp>

namespace sampan::detail {

SAMPAN_BODY const data::Shard& checked_shard(const data::Shard& shard) {
  if (shard.rank < 0 || shard.rank >= shard.ranks) {
    fail<ValueError>("Shard: needs 0 <= rank < ranks, but they are ", shard.rank, " and ", shard.ranks);
  }
  return shard;
}

SAMPAN_BODY bool lacks_common_seed(const data::Shard& shard, const data::Epoch& epoch) {
  const ShardSeed* const offer = epoch.shard_seed;
  return !shard.seed && shard.ranks > 1 && offer != nullptr && offer->kind == ShardSeed::Kind::own &&
         offer->value != shard.job_seeds.own;
}

SAMPAN_BODY std::uint64_t take_shard_seed(const data::Shard& shard, const data::Epoch& epoch, bool is_random) {
  if (epoch.shard_seed == nullptr) return shard.seed.value_or(shard.job_seeds.leader);
  ShardSeed& offer = *epoch.shard_seed;
  const bool is_lacking = lacks_common_seed(shard, epoch);
  if (is_lacking && is_random) {
    fail<ValueError>("Shard: the program states the seed ", offer.value, ", but the other ranks may state others, ",
                     "and all ", shard.ranks, " must deal out one order; write `job.shard(seed)` or ",
                     "`data::Shard{.rank = rank, .ranks = ranks, .seed = seed}`, with the same seed on every rank ",
                     "(0, to resume a run of Sampan 0.1.0)");
  }
  if (offer.kind == ShardSeed::Kind::own && (is_lacking || offer.value == shard.job_seeds.own)) {
    offer = {shard.job_seeds.leader, ShardSeed::Kind::common};
  }
  if (shard.seed && offer.kind != ShardSeed::Kind::forced) offer.value = *shard.seed;
  offer.is_taken = true;
  return offer.value;
}

SAMPAN_BODY Index shard_size(const data::Shard& shard, Index samples) {
  if (!shard.drop_last) return divide_up(samples, shard.ranks);
  if (samples > 0 && samples < shard.ranks) {
    fail<ValueError>("Shard: drop_last leaves nothing of ", samples, " samples for ", shard.ranks, " ranks");
  }
  return samples / shard.ranks;
}

}  // namespace sampan::detail
