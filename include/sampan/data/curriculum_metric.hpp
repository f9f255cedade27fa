// What makes a sample hard, and which samples a difficulty admits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <ranges>
#include <sampan/data/pacing.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan {
namespace data {

/// Which samples the difficulty d admits.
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
  RankedMetric(data::CurriculumMetric metric, Index samples)
      : metric_(std::move(metric)), order_(static_cast<std::size_t>(samples)) {
    const Index least = metric_.min_difficulty;
    const Index greatest = metric_.max_difficulty;
    if (!metric_.pacing) refuse("has no pacing");
    if (least > greatest || (metric_.admit == data::Admit::by_percentile && least < 1)) {
      refuse("cannot have difficulties from ", least, " to ", greatest, "; set min_difficulty and max_difficulty");
    }
    std::iota(order_.begin(), order_.end(), 0);
    if (metric_.admit == data::Admit::all) return;
    const std::vector<double>& values = metric_.values;
    if (std::ssize(values) != samples) refuse("has ", values.size(), " values for ", samples, " samples");
    if (const auto bad = std::ranges::find_if(values, [](double x) { return std::isnan(x); }); bad != values.end()) {
      refuse("is NaN for sample ", bad - values.begin());
    }
    std::stable_sort(order_.begin(), order_.end(), [&](Index a, Index b) { return values[a] < values[b]; });
  }

  /// Once it is the greatest, it stays.
  Index difficulty(Index step, Index before) const {
    if (step > 1 && before == metric_.max_difficulty) return before;
    return std::clamp(metric_.pacing(step, metric_.min_difficulty, metric_.max_difficulty), metric_.min_difficulty,
                      metric_.max_difficulty);
  }

  /// How many of the easiest samples.
  Index admitted(Index difficulty) const {
    const Index all = std::ssize(order_);
    const Index scale = metric_.max_difficulty;
    if (metric_.admit == data::Admit::by_value) {
      const auto is_easy = [&](Index sample) { return metric_.values[sample] <= static_cast<double>(difficulty); };
      return std::ranges::partition_point(order_, is_easy) - order_.begin();
    }
    if (metric_.admit == data::Admit::all || difficulty == scale) return all;
    return all >= scale ? all / scale * difficulty : divide_up(all * difficulty, scale);
  }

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
