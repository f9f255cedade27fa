// An order of samples that a flag chooses.
#pragma once

#include <optional>
#include <sampan/data/distributed.hpp>
#include <sampan/data/samplers.hpp>

namespace examples {

struct Order {
  sampan::Index size;
  bool shuffles;
  /// With one, it is a trainer's share of that order.
  std::optional<sampan::data::Shard> shard = std::nullopt;

  sampan::data::Selection order(const sampan::data::Epoch& epoch) const {
    return shuffles ? share_of(sampan::data::Shuffle{size}, epoch) : share_of(sampan::data::InOrder{size}, epoch);
  }

  sampan::data::Selection share_of(const auto& sampler, const sampan::data::Epoch& epoch) const {
    return shard ? sampan::data::Distributed{sampler, *shard}.order(epoch) : sampler.order(epoch);
  }
};

}  // namespace examples
