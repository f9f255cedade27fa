// Matching and mining, word for word as the problems state them.
#pragma once

#include <algorithm>
#include <cmath>
#include <sampan/engine/functors/boxes.hpp>
#include <sampan/engine/problems/detection.hpp>
#include <vector>
#include "reference/device.hpp"

namespace sampan::detail {

template <class C>
void launch(Reference /*device*/, const MatchPriors<C>& match) {
  for (Index image = 0; image < match.images; ++image) {
    const Index truths = match.offsets[image + 1] - match.offsets[image];
    const auto overlap = [&](Index truth, Index prior) {
      return functor::box_overlap(match.truths + (match.offsets[image] + truth) * 4, match.priors + prior * 4);
    };
    std::int64_t* const matches = match.matches + image * match.prior_count;
    std::fill_n(matches, match.prior_count, unmatched_prior);
    std::vector<bool> paired(truths, false);
    for (Index round = 0; round < truths; ++round) {
      float best = 0;
      Index best_prior = 0;
      Index best_truth = 0;
      for (Index prior = 0; prior < match.prior_count; ++prior) {
        for (Index truth = 0; truth < truths; ++truth) {
          if (matches[prior] != unmatched_prior || paired[truth] || !(overlap(truth, prior) > best)) continue;
          best = overlap(truth, prior);
          best_prior = prior;
          best_truth = truth;
        }
      }
      if (best < least_bipartite_overlap) break;
      matches[best_prior] = best_truth;
      paired[best_truth] = true;
    }
    for (Index prior = 0; prior < match.prior_count; ++prior) {
      if (matches[prior] != unmatched_prior || truths == 0) continue;
      Index best = 0;
      for (Index truth = 1; truth < truths; ++truth) {
        if (overlap(truth, prior) > overlap(best, prior)) best = truth;
      }
      if (overlap(best, prior) >= match.threshold) matches[prior] = best;
    }
  }
}

template <class C>
void launch(Reference /*device*/, const MineNegatives<C>& mine) {
  std::fill_n(mine.chosen, mine.images * mine.prior_count, 0);
  const auto loss = [&](Index at) { return std::isnan(mine.losses[at]) ? highest<C> : mine.losses[at]; };
  for (Index image = 0; image < mine.images; ++image) {
    std::vector<Index> negatives;
    for (Index at = image * mine.prior_count; at < (image + 1) * mine.prior_count; ++at) {
      if (mine.matches[at] < 0) negatives.push_back(at);
    }
    std::stable_sort(negatives.begin(), negatives.end(), [&](Index a, Index b) { return loss(a) > loss(b); });
    const double wanted = std::floor(mine.ratio * static_cast<double>(mine.prior_count - std::ssize(negatives)));
    for (Index rank = 0; rank < std::ssize(negatives) && static_cast<double>(rank) < wanted; ++rank)
      mine.chosen[negatives[rank]] = 1;
  }
}

}  // namespace sampan::detail
