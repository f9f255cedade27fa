// What makes a sample hard, and which samples a difficulty admits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <ranges>
#include <sampan/core/exact_math.hpp>
#include <sampan/data/pacing.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan {
namespace data {

/// Which samples the difficulty d admits. By percentile, of n samples that is floor(n / max) d, or ceil(n d / max) if n
/// is below max, and all at d = max.
enum class Admit : std::uint8_t {
  by_value,       ///< those whose value is at most d
  by_percentile,  ///< the easiest d parts in `max_difficulty`; of equals, the earlier
  all,            ///< every one: d is only for a PostProcess, which can cut sequences to it
};

/// A number for each sample, copied from any range of them.
struct SampleValues : std::vector<double> {
  SampleValues() = default;
  SampleValues(std::initializer_list<double> values) : vector(values) {}
  template <std::ranges::input_range R>
    requires std::is_arithmetic_v<std::ranges::range_value_t<R>>
  SampleValues(const R& values) : vector(std::ranges::begin(values), std::ranges::end(values)) {}
};

/// A measure of each sample's difficulty, and the pace at which harder samples are admitted.
struct CurriculumMetric {
  std::string name{};
  SampleValues values{};  ///< none are needed for Admit::all
  Admit admit = Admit::by_value;
  Index min_difficulty = 1;
  Index max_difficulty = 0;  ///< must be set. By value, a sample above it is never drawn
  Pacing pacing{};
};

}  // namespace data

namespace detail {

/// A checked metric, with its samples from easy to hard.
class RankedMetric {
 public:
  RankedMetric(data::CurriculumMetric metric, Index samples);

  /// Once it is the greatest, it stays.
  Index difficulty(Index step, Index before) const;

  /// How many of the easiest samples.
  Index admitted(Index difficulty) const;

  Index sample(Index rank) const { return order_[rank]; }

 private:
  template <class... Pieces>
  [[noreturn]] void refuse(const Pieces&... pieces) const {
    fail<ValueError>("curriculum: the metric '", metric_.name, "' ", pieces...);
  }

  data::CurriculumMetric metric_;
  std::vector<Index> order_;
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/curriculum_metric.ipp>
#endif
