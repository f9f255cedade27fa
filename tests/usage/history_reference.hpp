// What a history should lead to: the manual's formulas in double, for one process that sees each whole batch. Of the
// library it uses only Shuffle, for the order that is to be dealt out.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sampan/data/samplers.hpp>
#include <string>
#include <utility>
#include <vector>

#include "usage/history.hpp"

namespace sampan::test::history {

using Numbers = std::vector<double>;
using Weights = std::array<Numbers, 4>;

/// The settings that no history varies. Epsilon is large, so that float's rounding stays small beside any fault.
namespace fixed {
inline constexpr std::array rates{0.05, 0.02};
inline constexpr double max_norm = 1.5;
inline constexpr double beta1 = 0.8;
inline constexpr double beta2 = 0.9;
inline constexpr double epsilon = 0.1;
inline constexpr double weight_decay = 0.2;
inline constexpr double momentum = 0.6;
inline constexpr double alpha = 0.4;
inline constexpr double ema_decay = 0.7;
inline constexpr double window_rate = 0.5;
inline constexpr Index min_window = 2;
inline constexpr Index max_window = 4;
inline constexpr double initial_scale = 4;
inline constexpr Index growth_interval = 2;
inline double schedule(std::int64_t update) { return 8 / static_cast<double>(8 + update); }
}  // namespace fixed

struct Sample {
  std::array<float, 2> x;
  Index row;
  float y;
};

inline std::vector<Sample> samples_of(const Setup& setup) {
  Seeded seeded(~setup.seed);
  const auto real = [&] { return static_cast<float>(seeded.real(-1, 1)); };
  std::vector<Sample> all(static_cast<std::size_t>(setup.samples));
  for (Sample& sample : all) sample = {{real(), real()}, seeded.integer(0, 3), 2 + real()};
  return all;
}

inline Weights first_weights() { return {{{0.5, -0.25}, {1, 0, -0.5, 0.25, 0, 0.75, -1, 0.5}, {0.125}, {0.25}}}; }

/// An event, and how the run stands after it.
struct Expected {
  Event event;
  std::string refusal;         ///< a part of the error's message; empty if there must be no error
  std::vector<Index> samples;  ///< that the loader hands out, over all trainers
  Weights weights;
  Weights averages;  ///< only for Kind::averaged
  Index steps = 0;
  double lr = 0;
  double loss_scale = 1;
  Index epoch = 0;
  // What the program makes its optimizer with. Only for Kind::start.
  double stated_lr = 0;
  std::vector<Event> groups;
};

class Reference {
 public:
  /// The events to run. It leaves out those that mean nothing where they stand, and adds what others depend on.
  static std::vector<Expected> script_of(const History& whole) {
    Reference reference(whole.setup);
    reference.play(whole.first);
    for (const Event& event : whole.events) reference.play(event);
    return std::move(reference.script_);
  }

 private:
  struct Variable {
    Numbers value;
    bool frozen = false;
    Index updates = 0;
    Numbers moment1;  ///< or the velocity
    Numbers moment2;
    Numbers slow;
    std::vector<Numbers> past;  ///< its value after each of the optimizer's updates
    // The open group: the sum of its samples' gradients, and the elements that they have reached.
    Numbers sum;
    std::vector<bool> reached;
  };

  /// All that a checkpoint holds.
  struct State {
    std::array<Variable, 4> variables;
    double lr = 0;
    Index steps = 0;
    int calls = 0;
    double group_samples = 0;
    bool group_is_bad = false;
    double loss_scale = 1;
    Index good_steps = 0;
    Index epoch = 0;
    Index batch = 0;
  };

  /// What a program states, and a checkpoint does not restore.
  struct Program {
    Index trainers = 1;
    std::size_t rate = 0;
    std::vector<Event> groups;
  };

  explicit Reference(const Setup& setup) : setup_(setup), samples_(samples_of(setup)) {}

  void play(const Event& event) {
    if (!means_something(event)) return;
    if (event.kind == Kind::load_weights && !saved_weights_) play({.kind = Kind::save_weights});
    if (event.kind >= Kind::load && !saved_ && !script_.empty()) play({.kind = Kind::save});
    Expected expected;
    expected.event = event;
    apply(event, expected);
    expected.weights = weights();
    expected.steps = now_.steps;
    expected.lr = now_.lr;
    expected.loss_scale = now_.loss_scale;
    expected.epoch = now_.epoch;
    script_.push_back(expected);
    if (event.kind == Kind::start && !expected.refusal.empty()) {
      play({.kind = Kind::start, .trainers = saved_by_.trainers, .replicas = event.replicas});
    }
  }

  bool means_something(const Event& event) const {
    if (event.kind == Kind::group) {
      if (event.change == Change::no_clip) return setup_.list == List::adamw;
      return setup_.list != List::scaled || event.change == Change::lr_factor || event.change == Change::no_average;
    }
    // A file fits only an optimizer that keeps the same arrays.
    const auto keeps_other_arrays = [&](const Event& group) {
      const bool drops_arrays = group.change == Change::no_average || group.change == Change::no_lookahead;
      return drops_arrays && !has_change(saved_by_, group.part, group.change);
    };
    return event.kind != Kind::load || !saved_ || std::ranges::none_of(program_.groups, keeps_other_arrays);
  }

  void apply(const Event& event, Expected& expected) {
    switch (event.kind) {
      case Kind::step:
        expected.samples = next_batch();
        expected.refusal = step(event, expected.samples);
        return;
      case Kind::flush:
        if (now_.calls > 0) expected.refusal = close_group();
        return;
      case Kind::set_lr:
        now_.lr = fixed::rates[0] * event.value;
        return;
      case Kind::freeze:
      case Kind::thaw:
        now_.variables[event.part].frozen = event.kind == Kind::freeze;
        return;
      case Kind::write:
        return write(now_.variables[event.part], Numbers(part_sizes[event.part], event.value));
      case Kind::save_weights:
        saved_weights_ = weights();
        return;
      case Kind::load_weights:
        for (std::size_t part = 0; part < 4; ++part) write(now_.variables[part], (*saved_weights_)[part]);
        return;
      case Kind::group:
        return program_.groups.push_back(event);
      case Kind::averaged:
        for (const Part part : {weight, table, bias, offset}) expected.averages[part] = average(part);
        if (event.inside == Inside::step) expected.samples = next_batch();
        if (event.inside == Inside::step || event.inside == Inside::save) expected.refusal = "averaged()";
        if (event.inside == Inside::save_weights) saved_weights_ = expected.averages;
        return;
      case Kind::rewind:
        now_.batch = 0;
        loop_was_left_ = false;
        return;
      case Kind::loop:
        if (loop_was_left_) expected.refusal = "rewind()";
        for (const Index epoch = now_.epoch; expected.refusal.empty() && now_.epoch == epoch;) {
          for (const Index sample : next_batch()) expected.samples.push_back(sample);
        }
        return;
      case Kind::save:
        saved_ = now_;
        saved_by_ = program_;
        return;
      case Kind::load:
      case Kind::start:
        if (event.kind == Kind::start) start(event, expected);
        if (saved_) expected.refusal = load();
        return;
    }
  }

  void start(const Event& event, Expected& expected) {
    program_ = {event.trainers, event.other_rate ? 1 - saved_by_.rate : saved_by_.rate, saved_by_.groups};
    now_ = {};
    for (std::size_t part = 0; part < 4; ++part) {
      const Numbers zeros(part_sizes[part]);
      const Numbers value = first_weights()[part];
      now_.variables[part] = {value, false, 0, zeros, zeros, value, {}, zeros, std::vector<bool>(zeros.size())};
    }
    now_.lr = expected.stated_lr = fixed::rates[program_.rate];
    now_.loss_scale = setup_.list == List::scaled ? fixed::initial_scale : 1;
    expected.groups = program_.groups;
  }

  std::string load() {
    if (saved_->calls > 0 && saved_by_.trainers != program_.trainers) return "GradientMerge";
    now_ = *saved_;
    if (program_.rate != saved_by_.rate) now_.lr = fixed::rates[program_.rate];
    loop_was_left_ = false;
    return {};
  }

  /// Until its first update, a parameter counts as having always had its present value.
  static void write(Variable& variable, const Numbers& value) {
    variable.value = variable.slow = value;
    if (variable.updates == 0) std::ranges::fill(variable.past, value);
  }

  std::vector<Index> next_batch() {
    const std::vector<Index> order = data::Shuffle{setup_.samples}.order({setup_.seed, now_.epoch}).indices;
    const Index first = now_.batch++ * step_samples;
    loop_was_left_ = first + step_samples < setup_.samples;
    if (loop_was_left_) return {order.begin() + first, order.begin() + first + step_samples};
    now_.batch = 0;
    ++now_.epoch;
    return {order.begin() + first, order.end()};
  }

  /// The prediction is linear: calls `use(part, element, factor)` for each of its products.
  static void for_each_product(int terms, const Sample& sample, const auto& use) {
    for (std::size_t i = 0; i < 2; ++i) {
      if ((terms & weight_term) != 0) use(weight, i, sample.x[i]);
      if ((terms & row_term) != 0) use(table, 2 * static_cast<std::size_t>(sample.row) + i, sample.x[i]);
    }
    for (std::size_t i = 0; i < part_sizes[table] && (terms & table_term) != 0; ++i) use(table, i, 0.125);
    if ((terms & bias_term) != 0) use(bias, 0, 1);
  }

  std::string step(const Event& event, const std::vector<Index>& batch) {
    const bool spoils_bias = event.fault == Fault::gradient && !now_.variables[bias].frozen;
    bool trains = spoils_bias;
    for_each_product(event.terms, samples_[0],
                     [&](Part part, std::size_t, double) { trains = trains || !now_.variables[part].frozen; });
    if (!trains) return "frozen";
    if (event.fault == Fault::loss || spoils_bias) {
      // A scaler, and the trainers of a job, look only when the group closes.
      if (setup_.list != List::scaled && program_.trainers == 1) return "finite";
      now_.group_is_bad = true;
    }
    for (const Index index : batch) {
      const Sample& sample = samples_[static_cast<std::size_t>(index)];
      double error = now_.variables[offset].value[0] - sample.y;
      for_each_product(event.terms, sample,
                       [&](Part part, std::size_t i, double x) { error += x * now_.variables[part].value[i]; });
      for_each_product(event.terms, sample, [&](Part part, std::size_t i, double x) {
        if (now_.variables[part].frozen) return;
        now_.variables[part].sum[i] += 2 * error * x;
        now_.variables[part].reached[i] = true;
      });
      ++now_.group_samples;
    }
    return ++now_.calls == (setup_.list == List::momentum ? 1 : setup_.merge_steps) ? close_group() : "";
  }

  std::string close_group() {
    const bool is_bad = std::exchange(now_.group_is_bad, false);
    if (!is_bad) update();
    for (Variable& variable : now_.variables) {
      std::ranges::fill(variable.sum, 0);
      variable.reached.assign(variable.sum.size(), false);
    }
    now_.calls = 0;
    now_.group_samples = 0;
    if (setup_.list != List::scaled) return is_bad ? "finite" : "";
    now_.good_steps = is_bad ? 0 : (now_.good_steps + 1) % fixed::growth_interval;
    if (now_.good_steps == 0) now_.loss_scale = is_bad ? std::max(now_.loss_scale / 2, 1.0) : now_.loss_scale * 2;
    return {};
  }

  void update() {
    double squares = 0;
    for (const Part part : {weight, table, bias}) {
      if (has_change(program_, part, Change::no_clip)) continue;
      for (const double sum : now_.variables[part].sum) squares += std::pow(sum / now_.group_samples, 2);
    }
    const double clip = setup_.list == List::adamw ? std::min(1.0, fixed::max_norm / std::sqrt(squares)) : 1;
    for (const Part part : {weight, table, bias}) {
      const std::vector<bool>& reached = now_.variables[part].reached;
      if (std::find(reached.begin(), reached.end(), true) == reached.end()) continue;
      apply_rule(part, (has_change(program_, part, Change::no_clip) ? 1 : clip) / now_.group_samples);
      if (setup_.list != List::scaled && !has_change(program_, part, Change::no_lookahead)) look_ahead(part);
    }
    ++now_.variables[offset].updates;  // a buffer takes part in every one
    for (Variable& variable : now_.variables) variable.past.push_back(variable.value);
    ++now_.steps;
  }

  /// The gradient is `factor` times the group's sum.
  void apply_rule(Part part, double factor) {
    using namespace fixed;
    double lr_factor = 1;
    for (const Event& group : program_.groups) {
      if (group.part == part && group.change == Change::lr_factor) lr_factor = group.value;
    }
    const double lr = now_.lr * lr_factor * (setup_.list == List::momentum ? schedule(now_.steps) : 1);
    const double decay = has_change(program_, part, Change::no_decay) ? 0 : weight_decay;
    Variable& variable = now_.variables[part];
    const auto t = static_cast<double>(++variable.updates);
    for (std::size_t i = 0; i < variable.value.size(); ++i) {
      const double g = factor * variable.sum[i];
      double& p = variable.value[i];
      double& m = variable.moment1[i];
      double& v = variable.moment2[i];
      if (setup_.list == List::scaled) {
        p -= lr * g;
      } else if (setup_.list == List::momentum) {
        m = momentum * m + g + decay * p;
        p -= lr * m;
      } else if (variable.reached[i] || !setup_.lazy) {
        m = beta1 * m + (1 - beta1) * g;
        v = beta2 * v + (1 - beta2) * g * g;
        p *= 1 - lr * decay;
        p -= lr * (m / (1 - std::pow(beta1, t))) / (std::sqrt(v / (1 - std::pow(beta2, t))) + epsilon);
      }
    }
  }

  void look_ahead(Part part) {
    Variable& variable = now_.variables[part];
    if (variable.updates % setup_.lookahead_steps != 0) return;
    for (std::size_t i = 0; i < variable.slow.size(); ++i) {
      variable.slow[i] += fixed::alpha * (variable.value[i] - variable.slow[i]);
    }
    variable.value = variable.slow;
  }

  /// What the value after each update counts for in the average, up to a common factor.
  Numbers shares_of_the_past() const {
    Numbers shares;
    Index open = 0;
    for (Index t = 1; t <= now_.steps; ++t) {
      const auto real_t = static_cast<double>(t);
      if (setup_.list == List::momentum) {
        shares.push_back(1);
        const auto wanted = std::min(fixed::max_window, static_cast<Index>(real_t * fixed::window_rate));
        if (++open >= std::max(fixed::min_window, wanted)) std::fill_n(shares.begin(), t - std::exchange(open, 0), 0);
      } else {
        const double decay = setup_.warmup ? std::min(fixed::ema_decay, real_t / (9 + real_t)) : fixed::ema_decay;
        for (double& share : shares) share *= decay;
        shares.push_back(1 - decay);
      }
    }
    return shares;
  }

  Numbers average(Part part) const {
    const Variable& variable = now_.variables[part];
    if (now_.steps == 0 || has_change(program_, part, Change::no_average)) return variable.value;
    const Numbers shares = shares_of_the_past();
    double total = 0;
    for (const double share : shares) total += share;
    Numbers mean(variable.value.size());
    for (std::size_t t = 0; t < shares.size(); ++t) {
      for (std::size_t i = 0; i < mean.size(); ++i) mean[i] += shares[t] / total * variable.past[t][i];
    }
    return mean;
  }

  static bool has_change(const Program& program, Part part, Change change) {
    return std::ranges::any_of(program.groups,
                               [&](const Event& group) { return group.part == part && group.change == change; });
  }

  Weights weights() const {
    Weights all;
    for (std::size_t part = 0; part < 4; ++part) all[part] = now_.variables[part].value;
    return all;
  }

  Setup setup_;
  std::vector<Sample> samples_;
  State now_;
  Program program_;
  bool loop_was_left_ = false;
  std::optional<State> saved_;
  Program saved_by_;
  std::optional<Weights> saved_weights_;
  std::vector<Expected> script_;
};

}  // namespace sampan::test::history
