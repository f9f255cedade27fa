// Learning-rate schedules. Each gives the factor on the rule's `lr` for the update numbered `step`, from 0.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numbers>
#include <optional>
#include <sampan/core/error.hpp>
#include <sampan/core/score_mode.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Checks the settings of the schedule that it names. NaN fails every check.
struct ScheduleCheck {
  void at_least(const char* setting, std::int64_t value, std::int64_t least) const;
  void positive(const char* setting, double value) const;
  void not_negative(const char* setting, double value) const;
  void fraction(const char* setting, double value) const;
  void require(bool holds, const char* setting, const char* rule, double value) const;

  const char* schedule;
};

/// step / steps, which stays at 1 once it gets there.
double share_done(std::int64_t step, std::int64_t steps);

/// What a warm-up leads to when it is given no schedule.
struct FullRate {
  double operator()(std::int64_t /*step*/) const { return 1; }
};

}  // namespace sampan::detail

namespace sampan::optim {

/// factors[i] for the first i with step < boundaries[i], and otherwise the last factor.
struct Piecewise {
  std::vector<std::int64_t> boundaries = {};  ///< increasing
  std::vector<double> factors = {};           ///< one more than there are boundaries

  void validate() const;
  double operator()(std::int64_t step) const;
};

/// gamma ^ floor(step / steps)
struct StepDecay {
  std::int64_t steps = 0;  ///< required
  double gamma = 0.1;

  void validate() const;
  double operator()(std::int64_t step) const;
};

/// gamma ^ (step / steps), without rounding: the rate changes at every update.
struct Exponential {
  std::int64_t steps = 1;
  double gamma = 0;  ///< required

  void validate() const;
  double operator()(std::int64_t step) const;
};

/// floor + (1 - floor) (1 + cos(pi step / steps)) / 2, and `floor` from `steps` on. PyTorch's and Paddle's rise again.
struct Cosine {
  std::int64_t steps = 0;  ///< required
  double floor = 0;

  void validate() const;
  double operator()(std::int64_t step) const;
};

/// floor + (1 - floor) (1 - step / steps) ^ power, and `floor` from `steps` on. Paddle's least rate is 1e-4 by default.
struct Polynomial {
  std::int64_t steps = 0;  ///< required
  double power = 1;
  double floor = 0;

  void validate() const;
  double operator()(std::int64_t step) const;
};

/// Options of Warmup.
struct WarmupOptions {
  std::int64_t steps = 0;
  double start = 0;  ///< the share of the final factor that update 0 gets
};

/// Rises in a straight line to after(0), and then is after(step - steps). Metrics and saved state are those of `after`.
///
///   Warmup{100}    Warmup{100, Cosine{.steps = 900}}    Warmup{{.steps = 100, .start = 0.1}, any_callable}
template <std::copy_constructible After = detail::FullRate>
  requires std::is_invocable_r_v<double, const After&, std::int64_t>
class Warmup {
 public:
  explicit Warmup(WarmupOptions options, After after = {}) : options_(options), after_(std::move(after)) {}
  explicit Warmup(std::int64_t steps, After after = {}) : options_{.steps = steps}, after_(std::move(after)) {}

  void validate() const {
    const detail::ScheduleCheck check{"Warmup"};
    check.at_least("steps", options_.steps, 0);
    check.fraction("start", options_.start);
    if constexpr (requires { after_.validate(); }) after_.validate();
  }

  double operator()(std::int64_t step) const {
    validate();
    if (step >= options_.steps) return after_(step - options_.steps);
    const double share = options_.start + (1 - options_.start) * detail::share_done(step, options_.steps);
    return share * after_(std::int64_t{0});
  }

  void observe(double metric)
    requires requires(After& after) { after.observe(0.0); }
  {
    after_.observe(metric);
  }

  void save_state(StateWriter& writer) const
    requires Stateful<After>
  {
    after_.save_state(writer);
  }

  void load_state(StateReader& reader)
    requires Stateful<After>
  {
    after_.load_state(reader);
  }

 private:
  WarmupOptions options_;
  After after_;
};

/// Starts at 1, and is multiplied by `gamma` when more than `patience` metrics in a row fail to beat the best so far.
/// Unlike PyTorch's, it finds no new best during a cooldown, and its threshold also holds for a negative metric.
struct OnPlateau {
  using Mode = ScoreMode;

  /// What the metrics so far have led to.
  struct Progress {
    double factor = 1;
    std::optional<double> best = std::nullopt;
    std::int64_t failures = 0;
    std::int64_t cooldown_left = 0;
    std::optional<double> first = std::nullopt;  ///< kept only while the direction is in doubt
  };

  /// Unstated, it is `min`, and `observe` throws rather than cut the rate for metrics that have only risen. That is
  /// when a cut is due, and the metric stands above its first value more than three times as far as it has ever been
  /// below it. A single rise is not refused, nor is a metric that has twice in a row fallen to a tenth below its first
  /// value. If you then state `max` and resume, the factor starts again from 1.
  std::optional<ScoreMode> mode = std::nullopt;
  double gamma = 0.1;
  std::int64_t patience = 10;
  double threshold = 1e-4;    ///< a metric must beat the best by more than threshold |best|
  std::int64_t cooldown = 0;  ///< how many metrics are ignored after each cut
  double floor = 0;           ///< the least factor
  Progress progress = {1, std::nullopt, 0, 0, std::nullopt};

  void validate() const;

  double operator()(std::int64_t /*step*/) const { return progress.factor; }

  /// A metric that is NaN or infinite is no improvement.
  void observe(double metric);

  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  const char* mode_name() const { return !mode ? "unstated" : mode == Mode::min ? "min" : "max"; }

  bool improves(double metric) const;
  void refuse_if_only_risen(double metric) const;
};

}  // namespace sampan::optim

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/schedules.ipp>
#endif
