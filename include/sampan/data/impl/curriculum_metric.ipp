// The bodies of data/curriculum_metric.hpp.
#pragma once

#include <sampan/data/curriculum_metric.hpp>

namespace sampan::detail {

SAMPAN_BODY RankedMetric::RankedMetric(data::CurriculumMetric metric, Index samples)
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
  if (const auto bad = std::ranges::find_if(values, [](double x) { return is_nan(x); }); bad != values.end()) {
    refuse("is NaN for sample ", bad - values.begin());
  }
  std::stable_sort(order_.begin(), order_.end(), [&](Index a, Index b) { return values[a] < values[b]; });
}

SAMPAN_BODY Index RankedMetric::difficulty(Index step, Index before) const {
  if (step > 1 && before == metric_.max_difficulty) return before;
  return std::clamp(metric_.pacing(step, metric_.min_difficulty, metric_.max_difficulty), metric_.min_difficulty,
                    metric_.max_difficulty);
}

SAMPAN_BODY Index RankedMetric::admitted(Index difficulty) const {
  const Index all = std::ssize(order_);
  const Index scale = metric_.max_difficulty;
  if (metric_.admit == data::Admit::by_value) {
    const auto is_easy = [&](Index sample) { return metric_.values[sample] <= static_cast<double>(difficulty); };
    return std::ranges::partition_point(order_, is_easy) - order_.begin();
  }
  if (metric_.admit == data::Admit::all || difficulty == scale) return all;
  return all >= scale ? all / scale * difficulty : divide_up(all * difficulty, scale);
}

}  // namespace sampan::detail
