// The bodies of optim/schedules.hpp.
#pragma once

#include <sampan/optim/schedules.hpp>

namespace sampan::detail {

SAMPAN_BODY void ScheduleCheck::at_least(const char* setting, std::int64_t value, std::int64_t least) const {
  if (value < least) fail<ValueError>(schedule, ": ", setting, " must be at least ", least, ", but it is ", value);
}

SAMPAN_BODY void ScheduleCheck::positive(const char* setting, double value) const {
  require(value > 0 && detail::is_finite(value), setting, "positive and finite", value);
}

SAMPAN_BODY void ScheduleCheck::not_negative(const char* setting, double value) const {
  require(value >= 0 && detail::is_finite(value), setting, "at least 0 and finite", value);
}

SAMPAN_BODY void ScheduleCheck::fraction(const char* setting, double value) const {
  require(value >= 0 && value <= 1, setting, "from 0 to 1", value);
}

SAMPAN_BODY void ScheduleCheck::require(bool holds, const char* setting, const char* rule, double value) const {
  if (!holds) fail<ValueError>(schedule, ": ", setting, " must be ", rule, ", but it is ", value);
}

SAMPAN_BODY double share_done(std::int64_t step, std::int64_t steps) {
  return step >= steps ? 1 : static_cast<double>(step) / static_cast<double>(steps);
}

}  // namespace sampan::detail

namespace sampan::optim {

SAMPAN_BODY void Piecewise::validate() const {
  const detail::ScheduleCheck check{"Piecewise"};
  if (factors.size() != boundaries.size() + 1) {
    detail::fail<ValueError>("Piecewise: there must be one more factor than boundaries, but there are ", factors.size(),
                             " and ", boundaries.size());
  }
  for (const double factor : factors) check.not_negative("each factor", factor);
  if (!boundaries.empty()) check.at_least("the first boundary", boundaries.front(), 0);
  const auto unordered = std::adjacent_find(boundaries.begin(), boundaries.end(), std::greater_equal<>());
  if (unordered != boundaries.end()) {
    detail::fail<ValueError>("Piecewise: the boundaries must increase, but ", unordered[1], " follows ", *unordered);
  }
}

SAMPAN_BODY double Piecewise::operator()(std::int64_t step) const {
  validate();
  const auto passed = std::upper_bound(boundaries.begin(), boundaries.end(), step) - boundaries.begin();
  return factors[static_cast<std::size_t>(passed)];
}

SAMPAN_BODY void StepDecay::validate() const {
  const detail::ScheduleCheck check{"StepDecay"};
  check.at_least("steps", steps, 1);
  check.positive("gamma", gamma);
}

SAMPAN_BODY double StepDecay::operator()(std::int64_t step) const {
  validate();
  const std::int64_t drops = step / steps;
  return std::pow(gamma, static_cast<double>(drops));
}

SAMPAN_BODY void Exponential::validate() const {
  const detail::ScheduleCheck check{"Exponential"};
  check.at_least("steps", steps, 1);
  check.positive("gamma", gamma);
}

SAMPAN_BODY double Exponential::operator()(std::int64_t step) const {
  validate();
  return std::pow(gamma, static_cast<double>(step) / static_cast<double>(steps));
}

SAMPAN_BODY void Cosine::validate() const {
  const detail::ScheduleCheck check{"Cosine"};
  check.at_least("steps", steps, 1);
  check.fraction("floor", floor);
}

SAMPAN_BODY double Cosine::operator()(std::int64_t step) const {
  validate();
  return floor + (1 - floor) * (1 + std::cos(std::numbers::pi * detail::share_done(step, steps))) / 2;
}

SAMPAN_BODY void Polynomial::validate() const {
  const detail::ScheduleCheck check{"Polynomial"};
  check.at_least("steps", steps, 1);
  check.positive("power", power);
  check.fraction("floor", floor);
}

SAMPAN_BODY double Polynomial::operator()(std::int64_t step) const {
  validate();
  return floor + (1 - floor) * std::pow(1 - detail::share_done(step, steps), power);
}

SAMPAN_BODY void OnPlateau::validate() const {
  const detail::ScheduleCheck check{"OnPlateau"};
  check.require(gamma > 0 && gamma < 1, "gamma", "above 0 and below 1", gamma);
  check.at_least("patience", patience, 0);
  check.not_negative("threshold", threshold);
  check.at_least("cooldown", cooldown, 0);
  check.fraction("floor", floor);
}

SAMPAN_BODY void OnPlateau::observe(double metric) {
  validate();
  if (progress.cooldown_left > 0) {
    --progress.cooldown_left;
  } else if (improves(metric)) {
    if (!mode && !progress.best) progress.first = metric;
    // Two improvements in a row that end a tenth below the start are no noise: the metric is a loss, however far
    // overfitting raises it later.
    const bool fell_before =
        progress.first && progress.best && progress.failures == 0 && *progress.best < *progress.first;
    if (fell_before && metric < *progress.first - 0.1 * std::abs(*progress.first)) progress.first.reset();
    progress.best = metric;
    progress.failures = 0;
  } else if (progress.failures < patience) {
    ++progress.failures;
  } else {
    refuse_if_only_risen(metric);
    progress.factor = std::max(progress.factor * gamma, floor);
    progress.failures = 0;
    progress.cooldown_left = cooldown;
  }
}

SAMPAN_BODY void OnPlateau::save_state(StateWriter& writer) const {
  writer.text("mode", mode_name());
  writer.real("factor", progress.factor);
  if (progress.best) writer.real("best", *progress.best);
  if (progress.first) writer.real("first", *progress.first);
  writer.integer("failures", progress.failures);
  writer.integer("cooldown_left", progress.cooldown_left);
}

SAMPAN_BODY void OnPlateau::load_state(StateReader& reader) {
  const std::string stored_mode = reader.text("mode");
  const bool is_same_way = mode == Mode::max ? stored_mode == "max" : stored_mode == "min";
  if (!is_same_way && stored_mode != "unstated") {
    detail::fail<IoError>("OnPlateau: the mode is ", mode_name(),
                          " here but not in the file; use the mode that the checkpoint was saved with");
  }
  Progress stored;
  stored.factor = reader.real("factor");
  if (reader.has("best")) stored.best = reader.real("best");
  if (reader.has("first")) stored.first = reader.real("first");
  stored.failures = reader.integer("failures");
  stored.cooldown_left = reader.integer("cooldown_left");
  const bool possible = stored.factor >= 0 && stored.factor <= 1 && detail::is_finite(stored.best.value_or(0)) &&
                        stored.failures >= 0 && stored.cooldown_left >= 0;
  if (!possible) {
    detail::fail<IoError>("OnPlateau: the stored state is impossible: factor ", stored.factor, ", best ",
                          stored.best ? detail::text(*stored.best) : "none", ", failures ", stored.failures,
                          ", cooldown_left ", stored.cooldown_left);
  }
  if (mode) stored.first.reset();
  // The run had assumed the wrong mode, so nothing that it concluded holds.
  if (mode == Mode::max && !is_same_way) stored = {};
  reader.on_commit([this, stored] { progress = stored; });
}

SAMPAN_BODY bool OnPlateau::improves(double metric) const {
  if (!detail::is_finite(metric)) return false;
  if (!progress.best) return true;
  const double margin = threshold * std::abs(*progress.best);
  return mode == Mode::max ? metric > *progress.best + margin : metric < *progress.best - margin;
}

SAMPAN_BODY void OnPlateau::refuse_if_only_risen(double metric) const {
  // One rise is no series.
  const bool is_first_failure = progress.failures == 0 && progress.factor == 1;
  if (mode || !progress.first || !progress.best || is_first_failure || !detail::is_finite(metric)) return;
  const double first = *progress.first;
  if (!detail::has_moved_wrong_way(first - *progress.best, metric - first - threshold * std::abs(first))) return;
  detail::fail<ValueError>("OnPlateau: the metric has risen from ", first, " to ", metric,
                           ", and no mode says whether that is good; write OnPlateau{.mode = ScoreMode::max} if higher "
                           "is better, or OnPlateau{.mode = ScoreMode::min} if lower is");
}

}  // namespace sampan::optim
