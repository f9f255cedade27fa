// The steps of MatchPriors and MineNegatives that every back end shares.
#pragma once

#include <cstdint>
#include <sampan/engine/functors/boxes.hpp>
#include <sampan/engine/problems/detection.hpp>

namespace sampan::detail::functor {

/// The prior that a truth would like.
struct PriorBid {
  float overlap;
  Index prior;

  SAMPAN_HD static PriorBid none() { return {0, unmatched_prior}; }
  SAMPAN_HD bool beats(const PriorBid& other) const {
    return overlap > other.overlap || (overlap == other.overlap && prior < other.prior);
  }
};

/// The bipartite step for one image, whose matches must all be `unmatched_prior`. `bids` starts as each truth's best
/// prior. A bid can only fall, so it is renewed only once it leads and its prior proves to be taken.
template <class C>
SAMPAN_HD void pair_truths_with_priors(const MatchPriors<C>& match, Index image, PriorBid* all_bids) {
  const Index first = match.offsets[image];
  const Index count = match.offsets[image + 1] - first;
  PriorBid* const bids = all_bids + first;
  std::int64_t* const matches = match.matches + image * match.prior_count;
  while (count > 0) {
    Index leader = 0;
    for (Index truth = 1; truth < count; ++truth) {
      if (bids[truth].beats(bids[leader])) leader = truth;
    }
    if (!(bids[leader].overlap >= least_bipartite_overlap)) return;
    PriorBid next = PriorBid::none();
    if (matches[bids[leader].prior] == unmatched_prior) {
      matches[bids[leader].prior] = leader;
    } else {
      for (Index prior = 0; prior < match.prior_count; ++prior) {
        const float overlap = box_overlap(match.truths + (first + leader) * 4, match.priors + prior * 4);
        if (overlap > next.overlap && matches[prior] == unmatched_prior) next = {overlap, prior};
      }
    }
    bids[leader] = next;
  }
}

template <class C>
SAMPAN_HD Index negative_quota(const MineNegatives<C>& mine, Index positives) {
  const Index available = mine.prior_count - positives;
  const double wanted = mine.ratio * static_cast<double>(positives);
  return wanted < static_cast<double>(available) ? static_cast<Index>(wanted) : available;
}

/// Reads the bits, so that it also holds under -ffast-math.
template <class C>
SAMPAN_HD bool is_not_a_number(C value) {
  if constexpr (sizeof(C) == 4) {
    return bits_as<std::uint32_t>(value) << 1 > 0xff000000U;
  } else {
    return bits_as<std::uint64_t>(value) << 1 > 0xffe0000000000000U;
  }
}

/// A loss as something that can be sorted.
template <class C>
SAMPAN_HD C hardness(C loss) {
  return is_not_a_number(loss) ? highest<C> : loss;
}

}  // namespace sampan::detail::functor
