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

SAMPAN_BODY Index shard_size(const data::Shard& shard, Index samples) {
  if (!shard.drop_last) return divide_up(samples, shard.ranks);
  if (samples > 0 && samples < shard.ranks) {
    fail<ValueError>("Shard: drop_last leaves nothing of ", samples, " samples for ", shard.ranks, " ranks");
  }
  return samples / shard.ranks;
}

}  // namespace sampan::detail
