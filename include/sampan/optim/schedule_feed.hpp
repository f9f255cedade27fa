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
  SAMPAN_NOINLINE void refill(const ParameterSet& parameters, std::int64_t first) {
    if (schedule_ == nullptr) return;
    Index window = highest<Index>;
    for (const Shelf& shelf : parameters.shelves()) window = std::min(window, shelf.lr_factors.size());
    factors_.clear();
    try {
      for (std::int64_t step = first; step < first + window; ++step) {
        const double factor = schedule_->factor(step);
        if (!(factor >= 0 && factor < highest<double>)) {
          fail<ValueError>("schedule: a factor must be finite and at least 0, but step ", step, " has ", factor);
        }
        factors_.push_back(factor);
      }
    } catch (...) {
      beyond_ = std::current_exception();
    }
    for (const Shelf& shelf : parameters.shelves()) {
      ring_.assign(static_cast<std::size_t>(shelf.lr_factors.size()), 0);
      for (std::size_t i = 0; i < factors_.size(); ++i) ring_[(first + i) % ring_.size()] = factors_[i];
      shelf.memory().upload(shelf.lr_factors.address(), ring_.data(), shelf.lr_factors.bytes());
    }
    attempts_ = 0;
  }

  /// Half of the factors are kept in hand for a step that is being captured, which cannot read the count.
  void top_up(const ParameterSet& parameters) {
    if (schedule_ == nullptr || 2 * attempts_ < factors_.size() || thread_context().replayables != nullptr) return;
    refill(parameters, static_cast<std::int64_t>(parameters.read_control().updates));
  }

  void require_factor() const {
    if (schedule_ == nullptr || attempts_ < factors_.size()) return;
    if (beyond_ != nullptr) std::rethrow_exception(beyond_);
    fail<ValueError>("a captured step cannot hold this many updates under a schedule");
  }

  void count_attempt() { ++attempts_; }

 private:
  std::unique_ptr<AnySchedule> schedule_;
  std::vector<double> factors_;
  std::vector<double> ring_;
  std::exception_ptr beyond_;  ///< why `factors_` ends early
  std::size_t attempts_ = 0;   ///< steps since the refill, made or skipped
};

}  // namespace sampan::detail
