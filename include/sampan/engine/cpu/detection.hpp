// Matching and mining on the CPU, an image at a time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <sampan/core/array.hpp>
#include <sampan/core/error.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/functors/matching.hpp>
#include <sampan/engine/problems/detection.hpp>

namespace sampan::detail {
namespace cpu {

/// One pass over the pairs finds both each truth's best prior and each prior's best truth. `best_overlaps` and
/// `best_truths` have room for one image.
template <class C>
void match_image(const MatchPriors<C>& match, Index image, functor::PriorBid* bids, float* best_overlaps,
                 Index* best_truths) {
  const Index count = match.prior_count;
  const Index first = match.offsets[image];
  std::fill_n(best_overlaps, count, 0.0F);
  for (Index truth = first; truth < match.offsets[image + 1]; ++truth) {
    C box[4];  // a copy, which the stores cannot alias
    std::copy_n(match.truths + truth * 4, 4, box);
    functor::PriorBid bid = functor::PriorBid::none();
    for (Index prior = 0; prior < count; ++prior) {
      const float overlap = functor::box_overlap(box, match.priors + prior * 4);
      if (!(overlap > 0)) continue;
      if (overlap > bid.overlap) bid = {overlap, prior};
      if (overlap >= match.threshold && overlap > best_overlaps[prior]) {
        best_overlaps[prior] = overlap;
        best_truths[prior] = truth - first;
      }
    }
    bids[truth] = bid;
  }
  std::int64_t* const matches = match.matches + image * count;
  std::fill_n(matches, count, unmatched_prior);
  functor::pair_truths_with_priors(match, image, bids);
  for (Index prior = 0; prior < count; ++prior) {
    if (matches[prior] == unmatched_prior && best_overlaps[prior] > 0) matches[prior] = best_truths[prior];
  }
}

/// `ranked` has room for one image.
template <class C>
void mine_image(const MineNegatives<C>& mine, Index image, C* ranked) {
  const Index first = image * mine.prior_count;
  const Index end = first + mine.prior_count;
  Index negatives = 0;
  for (Index at = first; at < end; ++at) {
    if (mine.matches[at] < 0) ranked[negatives++] = functor::hardness(mine.losses[at]);
  }
  std::fill(mine.chosen + first, mine.chosen + end, 0);
  const Index quota = functor::negative_quota(mine, mine.prior_count - negatives);
  if (quota == 0) return;
  std::nth_element(ranked, ranked + quota - 1, ranked + negatives, std::greater<C>{});
  const C cutoff = ranked[quota - 1];
  Index places_for_ties = std::count(ranked, ranked + quota, cutoff);
  for (Index at = first; at < end; ++at) {
    if (mine.matches[at] >= 0) continue;
    const C hardness = functor::hardness(mine.losses[at]);
    mine.chosen[at] = hardness > cutoff || (hardness == cutoff && places_for_ties-- > 0);
  }
}

}  // namespace cpu

template <class Body>
void launch(Cpu /*device*/, const EachItem<Body>& problem) {
  cpu::parallel_for(problem.count, problem.work_per_item, [&](cpu::Range items) {
    const Body body = problem.body;  // a copy, which the stores cannot alias
    for (Index item = items.begin; item < items.end; ++item) body(item);
  });
}

template <class C>
void launch(Cpu /*device*/, const CheckTruths<C>& check) {
  for (Index truth = 0; truth < check.count; ++truth) {
    if (const C* const box = check.boxes + truth * 4; functor::count_non_finite_corners(box) > 0) {
      fail<ValueError>(check.operation, ": box ", truth, " of the batch is (", box[0], ", ", box[1], ", ", box[2], ", ",
                       box[3], "), but its corners must be finite");
    }
    if (check.labels != nullptr && (check.labels[truth] < 1 || check.labels[truth] >= check.classes)) {
      fail<ValueError>(check.operation, ": box ", truth, " of the batch has the label ", check.labels[truth],
                       ", but with ", check.classes, " classes an object's must be from 1 to ", check.classes - 1,
                       "; 0 is the background");
    }
  }
}

template <class C>
void launch(Cpu /*device*/, const MatchPriors<C>& match) {
  if (match.images == 0) return;
  const Scratch<functor::PriorBid> bids(match.truth_count);
  const Scratch<float> overlaps(match.images * match.prior_count);
  const Scratch<Index> truths(match.images * match.prior_count);
  const Index work = 8 * match.prior_count * (1 + match.truth_count / match.images);
  cpu::parallel_for(match.images, work, [&](cpu::Range images) {
    const Index room = images.begin * match.prior_count;
    for (Index image = images.begin; image < images.end; ++image)
      cpu::match_image(match, image, bids.data(), overlaps.data() + room, truths.data() + room);
  });
}

template <class C>
void launch(Cpu /*device*/, const MineNegatives<C>& mine) {
  const Scratch<C> ranked(mine.images * mine.prior_count);
  cpu::parallel_for(mine.images, 32 * mine.prior_count, [&](cpu::Range images) {
    for (Index image = images.begin; image < images.end; ++image)
      cpu::mine_image(mine, image, ranked.data() + images.begin * mine.prior_count);
  });
}

}  // namespace sampan::detail
