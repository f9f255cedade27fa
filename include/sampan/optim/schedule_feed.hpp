// Gets a schedule's factors, which the host computes, to the devices, which count the updates.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <sampan/optim/parameter_set.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

struct SAMPAN_VISIBLE AnySchedule {
  virtual ~AnySchedule() = default;
  virtual double factor(std::int64_t step) const = 0;
  virtual void observe(double metric) = 0;
  virtual void save_state(StateWriter& writer) const = 0;
  virtual void load_state(StateReader& reader) = 0;
};

template <class S>
struct HeldSchedule final : AnySchedule {
  explicit HeldSchedule(S held) : schedule(std::move(held)) {
    if constexpr (requires { schedule.validate(); }) schedule.validate();
  }

  double factor(std::int64_t step) const override { return static_cast<double>(schedule(step)); }
  void observe([[maybe_unused]] double metric) override {
    if constexpr (requires { schedule.observe(metric); }) {
      schedule.observe(metric);
    } else {
      fail<ValueError>("observe: this schedule follows no metric; use optim::OnPlateau");
    }
  }
  void save_state([[maybe_unused]] StateWriter& writer) const override {
    if constexpr (Stateful<S>) writer.part("schedule", schedule);
  }
  void load_state([[maybe_unused]] StateReader& reader) override {
    if constexpr (Stateful<S>) reader.part("schedule", schedule);
  }

  S schedule;
};

class ScheduleFeed {
 public:
  /// Null without one.
  AnySchedule* schedule() const { return schedule_.get(); }
  void set_schedule(std::unique_ptr<AnySchedule> schedule) { schedule_ = std::move(schedule); }

  /// Gives every shelf the factors from update number `first` on. A bad one is an error only once it is reached.
  void refill(const ParameterSet& parameters, std::int64_t first);

  /// Half of the factors are kept in hand for a step that is being captured, which cannot read the count.
  void top_up(const ParameterSet& parameters);

  void require_factor() const;

  void count_attempt() { ++attempts_; }

 private:
  std::unique_ptr<AnySchedule> schedule_;
  std::vector<double> factors_;
  std::vector<double> ring_;
  std::exception_ptr beyond_;  ///< why `factors_` ends early
  std::size_t attempts_ = 0;   ///< steps since the refill, made or skipped
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/schedule_feed.ipp>
#endif
