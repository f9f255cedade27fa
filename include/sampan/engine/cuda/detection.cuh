// Matching and mining on a GPU. Nothing waits for the host, and no matrix of overlaps is stored.
#pragma once

#include <cstdint>
#include <sampan/engine/cuda/reduce.cuh>
#include <sampan/engine/functors/matching.hpp>
#include <sampan/engine/problems/detection.hpp>

namespace sampan::detail {
namespace nvidia {

/// A fault says that a number is outside [0, limit), so what has no such form is reported as a count that must be 0.
template <class C>
struct CheckTruth {
  CheckTruths<C> check;
  Fault* fault;
  // Members, since a literal in device code would lie in the GPU's memory.
  const char* corners = "count of box corners that are not finite";
  const char* background = "count of objects that have the background's label (0)";
  const char* label = "label";

  SAMPAN_DEVICE void operator()(Index truth) const {
    const int bad_corners = functor::count_non_finite_corners(check.boxes + truth * 4);
    if (bad_corners > 0) fault->raise(check.operation, corners, bad_corners, truth, 1);
    if (check.labels == nullptr) return;
    const std::int64_t found = check.labels[truth];
    if (found == 0) fault->raise(check.operation, background, 1, truth, 1);
    if (found < 0 || found >= check.classes) fault->raise(check.operation, label, found, truth, check.classes);
  }
};

template <class C>
struct FindBestPrior {
  using Value = functor::PriorBid;

  MatchPriors<C> match;
  Value* bids;

  SAMPAN_DEVICE static Value identity() { return Value::none(); }
  SAMPAN_DEVICE static Value combine(Value a, Value b) { return b.beats(a) ? b : a; }
  SAMPAN_DEVICE Value load(Index truth, Index prior, Index /*inner*/) const {
    const float overlap = functor::box_overlap(match.truths + truth * 4, match.priors + prior * 4);
    return overlap > 0 ? Value{overlap, prior} : Value::none();
  }
  SAMPAN_DEVICE void store(Index truth, Value bid) const { bids[truth] = bid; }
};

template <class C>
struct ClearMatch {
  MatchPriors<C> match;

  SAMPAN_DEVICE void operator()(Index at) const { match.matches[at] = unmatched_prior; }
};

template <class C>
struct PairImage {
  MatchPriors<C> match;
  functor::PriorBid* bids;

  SAMPAN_DEVICE void operator()(Index image) const { functor::pair_truths_with_priors(match, image, bids); }
};

template <class C>
struct TakeBestTruth {
  MatchPriors<C> match;

  SAMPAN_DEVICE void operator()(Index at) const {
    if (match.matches[at] != unmatched_prior) return;
    const Index image = at / match.prior_count;
    const C* const prior = match.priors + at % match.prior_count * 4;
    float best = 0;
    for (Index truth = match.offsets[image]; truth < match.offsets[image + 1]; ++truth) {
      const float overlap = functor::box_overlap(match.truths + truth * 4, prior);
      if (!(overlap >= match.threshold && overlap > best)) continue;
      best = overlap;
      match.matches[at] = truth - match.offsets[image];
    }
  }
};

template <class C>
struct FindNegativeQuota : Summing<Index> {
  MineNegatives<C> mine;
  Index* quotas;

  SAMPAN_DEVICE Index load(Index image, Index prior, Index /*inner*/) const {
    return mine.matches[image * mine.prior_count + prior] >= 0 ? 1 : 0;
  }
  SAMPAN_DEVICE void store(Index image, Index positives) const {
    quotas[image] = functor::negative_quota(mine, positives);
  }
};

/// Each negative counts the harder ones, and gives up once they fill the quota, as most soon do. A warp's threads all
/// read the same rival, and no sort is needed.
template <class C>
struct ChooseNegative {
  MineNegatives<C> mine;
  const Index* quotas;

  SAMPAN_DEVICE void operator()(Index at) const {
    const Index image = at / mine.prior_count;
    const Index end = (image + 1) * mine.prior_count;
    const C own = functor::hardness(mine.losses[at]);
    Index places = mine.matches[at] < 0 ? quotas[image] : 0;
    for (Index rival = image * mine.prior_count; rival < end && places > 0; ++rival) {
      const C other = functor::hardness(mine.losses[rival]);
      if (mine.matches[rival] < 0 && (other > own || (other == own && rival < at))) --places;
    }
    mine.chosen[at] = places > 0 ? 1 : 0;
  }
};

}  // namespace nvidia

template <class Body>
void launch(Cuda device, const EachItem<Body>& problem) {
  nvidia::for_each_index(device, problem.count, problem.body);
}

template <class C>
void launch(Cuda device, const CheckTruths<C>& check) {
  nvidia::for_each_index(device, check.count, nvidia::CheckTruth<C>{check, device.memory().fault()});
}

template <class C>
void launch(Cuda device, const MatchPriors<C>& match) {
  const Index size = match.images * match.prior_count;
  nvidia::for_each_index(device, size, nvidia::ClearMatch<C>{match});
  if (size == 0 || match.truth_count == 0) return;
  const Scratch<functor::PriorBid> bids(match.truth_count, device.memory());
  nvidia::reduce_values(device, match.truth_count, match.prior_count, 1, nvidia::FindBestPrior<C>{match, bids.data()});
  nvidia::for_each_index(device, match.images, nvidia::PairImage<C>{match, bids.data()});
  nvidia::for_each_index(device, size, nvidia::TakeBestTruth<C>{match});
}

template <class C>
void launch(Cuda device, const MineNegatives<C>& mine) {
  const Index size = mine.images * mine.prior_count;
  if (size == 0) return;
  const Scratch<Index> quotas(mine.images, device.memory());
  nvidia::reduce_values(device, mine.images, mine.prior_count, 1,
                        nvidia::FindNegativeQuota<C>{{}, mine, quotas.data()});
  nvidia::for_each_index(device, size, nvidia::ChooseNegative<C>{mine, quotas.data()});
}

}  // namespace sampan::detail
