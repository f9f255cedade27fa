// Drawing samples in proportion to weights, as for balancing classes.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <ranges>
#include <sampan/core/element.hpp>
#include <sampan/data/samplers.hpp>
#include <utility>
#include <vector>

namespace sampan::data {

/// Options of a Weighted order.
struct WeightedOptions {
  /// Draws in an epoch. By default one for each sample or, without replacement, for each of positive weight.
  std::optional<Index> count = std::nullopt;
  bool replacement = true;
};

/// Each draw takes a sample with a probability in proportion to its weight.
class Weighted {
 public:
  template <std::ranges::input_range Weights>
    requires Number<std::ranges::range_value_t<Weights>>
  explicit Weighted(const Weights& weights, const WeightedOptions& options = {})
      : weights_(std::ranges::begin(weights), std::ranges::end(weights)), replacement_(options.replacement) {
    double largest = 0;
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (!detail::is_finite(weights_[i]) || weights_[i] < 0) {
        detail::fail<ValueError>("Weighted: weights must be finite and not negative, but that of sample ", i, " is ",
                                 weights_[i]);
      }
      largest = std::max(largest, weights_[i]);
    }
    if (largest == 0) detail::fail<ValueError>("Weighted: no sample has a positive weight");
    for (double& weight : weights_) weight /= largest;  // so that their sum is finite
    const Index drawable = std::ranges::count_if(weights_, [](double weight) { return weight > 0; });
    count_ = detail::checked_count("Weighted: count",
                                   options.count.value_or(replacement_ ? std::ssize(weights_) : drawable), 1);
    if (!replacement_ && count_ > drawable) {
      detail::fail<ValueError>("Weighted: cannot draw ", count_, " different samples, since only ", drawable,
                               " have a positive weight");
    }
  }

  Selection order(const Epoch& epoch) const {
    detail::Draws draws(epoch, detail::LoaderDraw::weighted);
    return replacement_ ? independent(draws) : distinct(draws);
  }

 private:
  Selection independent(detail::Draws& draws) const {
    std::vector<double> sums(weights_.size());
    std::partial_sum(weights_.begin(), weights_.end(), sums.begin());
    Selection chosen;
    while (chosen.size() < count_) {
      chosen.indices.push_back(std::ranges::upper_bound(sums, draws.real() * sums.back()) - sums.begin());
    }
    return chosen;
  }

  /// The order in which exponential clocks ring, each at its sample's rate (Efraimidis and Spirakis, 2006).
  Selection distinct(detail::Draws& draws) const {
    std::vector<std::pair<double, Index>> rings;
    for (Index i = 0; i < std::ssize(weights_); ++i) {
      if (weights_[i] > 0) rings.emplace_back(-std::log1p(-draws.real()) / weights_[i], i);
    }
    std::sort(rings.begin(), rings.end());
    Selection chosen;
    for (Index i = 0; i < count_; ++i) chosen.indices.push_back(rings[i].second);
    return chosen;
  }

  std::vector<double> weights_;
  bool replacement_;
  Index count_ = 0;
};

}  // namespace sampan::data
