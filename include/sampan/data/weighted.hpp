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

/// Each draw takes a sample with a probability in proportion to its weight. There is a weight for each sample.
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

  Selection order(const Epoch& epoch) const;
  void check_dataset_size(Index samples) const;

 private:
  Selection independent(detail::Draws& draws) const;

  /// The order in which exponential clocks ring, each at its sample's rate (Efraimidis and Spirakis, 2006).
  Selection distinct(detail::Draws& draws) const;

  std::vector<double> weights_;
  bool replacement_;
  Index count_ = 0;
};

}  // namespace sampan::data

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/weighted.ipp>
#endif
