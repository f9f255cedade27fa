// The bodies of data/weighted.hpp.
#pragma once

#include <sampan/data/weighted.hpp>

namespace sampan::data {

SAMPAN_BODY Selection Weighted::order(const Epoch& epoch) const {
  detail::Draws draws(epoch, detail::LoaderDraw::weighted);
  return replacement_ ? independent(draws) : distinct(draws);
}

SAMPAN_BODY void Weighted::check_dataset_size(Index samples) const {
  detail::require_one_each("Weighted", "weights", std::ssize(weights_), samples,
                           "; to balance classes, set `weights[i] = class_weights[label[i]]`");
}

SAMPAN_BODY Selection Weighted::independent(detail::Draws& draws) const {
  std::vector<double> sums(weights_.size());
  std::partial_sum(weights_.begin(), weights_.end(), sums.begin());
  Selection chosen;
  while (chosen.size() < count_) {
    chosen.indices.push_back(std::ranges::upper_bound(sums, draws.real() * sums.back()) - sums.begin());
  }
  return chosen;
}

SAMPAN_BODY Selection Weighted::distinct(detail::Draws& draws) const {
  std::vector<std::pair<double, Index>> rings;
  for (Index i = 0; i < std::ssize(weights_); ++i) {
    if (weights_[i] > 0) rings.emplace_back(-std::log1p(-draws.real()) / weights_[i], i);
  }
  std::sort(rings.begin(), rings.end());
  Selection chosen;
  for (Index i = 0; i < count_; ++i) chosen.indices.push_back(rings[i].second);
  return chosen;
}

}  // namespace sampan::data
