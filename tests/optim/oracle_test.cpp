// Every rule and wrapper against the runs of Paddle and PyTorch that make_cases.py has stored.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "optim/stored_runs.hpp"
#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test::oracle {
namespace {

using Doubles = std::vector<double>;
using Values = Tensor<Shape<dyn>, double, Device>;
using Objective = Loss<double, Device>;

/// The settings of one run. It remembers which were read, so that none can be ignored.
class Settings {
 public:
  explicit Settings(StoredRun lines) : lines_(std::move(lines)) {}

  /// Whether there is a line `key` or `key.SETTING`.
  bool has(const std::string& key) {
    read_.insert(key);
    const auto next = lines_.lower_bound(key + '.');
    return lines_.contains(key) || (next != lines_.end() && next->first.starts_with(key + '.'));
  }
  Doubles list(const std::string& key) { return has(key) ? lines_.at(key) : Doubles{}; }
  bool flag(const std::string& key) { return has(key) && lines_.at(key).at(0) != 0; }

  /// Leaves the member as it is if the run does not set it.
  template <class Member>
  void read(const std::string& key, Member& member) {
    if (!has(key)) return;
    if constexpr (std::is_arithmetic_v<Member>) {
      member = static_cast<Member>(lines_.at(key).at(0));
    } else {
      member = lines_.at(key).at(0);
    }
  }

  std::vector<std::string> unread() const {
    std::vector<std::string> keys;
    for (const auto& line : lines_) {
      if (!read_.contains(line.first)) keys.push_back(line.first);
    }
    return keys;
  }

 private:
  StoredRun lines_;
  std::set<std::string> read_;
};

/// The policy called `name`, with the run's settings for the members that are named; `absent` if the run lacks it.
template <class P, class... Members>
P configured(Settings& settings, const std::string& name, const P& absent,
             const std::pair<const char*, Members P::*>&... members) {
  if (!settings.has(name)) return absent;
  P policy{};
  (settings.read(name + '.' + members.first, policy.*members.second), ...);
  return policy;
}

#define SETTING(member) std::pair(#member, &P::member)
#define READER(function, Policy, absent, ...)                    \
  optim::Policy function(Settings& settings) {                   \
    using P = optim::Policy;                                     \
    return configured(settings, #Policy, P absent, __VA_ARGS__); \
  }

// clang-format off
READER(sgd, Sgd, {}, SETTING(lr))
READER(momentum, Momentum, {}, SETTING(lr), SETTING(momentum), SETTING(nesterov), SETTING(weight_decay))
READER(adam, Adam, {}, SETTING(lr), SETTING(beta1), SETTING(beta2), SETTING(epsilon), SETTING(lazy))
READER(adamw, AdamW, {}, SETTING(lr), SETTING(beta1), SETTING(beta2), SETTING(epsilon), SETTING(weight_decay),
       SETTING(lazy))
READER(adamax, Adamax, {}, SETTING(lr), SETTING(beta1), SETTING(beta2), SETTING(epsilon), SETTING(like_pytorch))
READER(adagrad, Adagrad, {}, SETTING(lr), SETTING(epsilon), SETTING(initial_accumulator))
READER(decayed_adagrad, DecayedAdagrad, {}, SETTING(lr), SETTING(rho), SETTING(epsilon))
READER(rms_prop, RmsProp, {}, SETTING(lr), SETTING(rho), SETTING(epsilon), SETTING(momentum), SETTING(centered),
       SETTING(like_pytorch))
READER(ftrl, Ftrl, {}, SETTING(lr), SETTING(l1), SETTING(l2), SETTING(lr_power))
READER(lamb, Lamb, {}, SETTING(lr), SETTING(beta1), SETTING(beta2), SETTING(epsilon), SETTING(weight_decay),
       SETTING(always_adapt))
READER(lars, LarsMomentum, {}, SETTING(lr), SETTING(momentum), SETTING(trust), SETTING(weight_decay), SETTING(epsilon))

// A wrapper that a run lacks is set so that it changes nothing.
READER(l1_decay, L1Decay, {0}, SETTING(weight_decay))
READER(l2_decay, L2Decay, {0}, SETTING(weight_decay))
READER(clip_by_norm, ClipByNorm, {1e30}, SETTING(max_norm))
READER(clip_by_global_norm, ClipByGlobalNorm, {1e30}, SETTING(max_norm))
READER(gradient_merge, GradientMerge, {1}, SETTING(steps))
READER(loss_scaler, LossScaler, {1}, SETTING(initial_scale), SETTING(growth), SETTING(backoff),
       SETTING(growth_interval), SETTING(backoff_interval))
READER(ema, Ema, {}, SETTING(decay), SETTING(warmup))
READER(model_average, ModelAverage, {}, SETTING(rate), SETTING(min_window), SETTING(max_window))
READER(lookahead, Lookahead, {1}, SETTING(alpha), SETTING(steps))
// clang-format on

#undef READER
#undef SETTING

/// Apart, because the default of `min` follows from `max` on construction.
optim::ClipByValue clip_by_value(Settings& settings) {
  double max = 1e30;
  settings.read("ClipByValue.max", max);
  optim::ClipByValue policy{.max = max};
  settings.read("ClipByValue.min", policy.min);
  return policy;
}

/// `formula` of 0, 1, 2 and so on.
Values wave(Index count, const std::function<double(double)>& formula) {
  Doubles values;
  for (Index i = 0; i < count; ++i) values.push_back(formula(static_cast<double>(i)));
  return Values(values);
}

/// The twin of oracle_problem.py.
struct Quadratic {
  static Values initial(Index count) {
    return wave(count, [](double i) { return std::sin(2 * i + 1); });
  }

  Parameter<Shape<7, 3>, double, Device> table{Tensor<Shape<7, 3>, double, Device>(initial(21).to_vector())};
  Parameter<Shape<dyn>, double, Device> bias{initial(5)};
  Parameter<Shape<dyn>, double, Device> offset{Values::zeros({3})};
  SAMPAN_MEMBERS(table, bias, offset)

  /// `x` is a flattened tensor whose first extent was `rows`.
  static Objective::Scalar term(const Values& x, double rows, std::int64_t call) {
    const auto time = static_cast<double>(call + 1);
    const Values target =
        wave(x.size(), [&](double i) { return std::cos(3 * i + rows) + std::sin(time * (i + 1)) / 2; });
    return sum(wave(x.size(), [](double i) { return (1 + std::sin(i) / 2) / 2; }) * square(x - target));
  }

  Objective::Scalar loss(std::int64_t call, bool by_rows) const {
    const Tensor<Shape<3>, std::int64_t, Device> rows{call % 7, (3 * call + 1) % 7, call * call % 7};
    const auto of_table =
        by_rows ? term(reshape<Shape<9>>(embedding(rows, table)), 3, call) : term(reshape<Shape<21>>(table), 7, call);
    return of_table + term(bias, 5, call) + term(offset, 3, call);
  }

  Doubles values() const {
    Doubles all = table.to_vector();
    for (const Doubles& part : {bias.to_vector(), offset.to_vector()}) all.insert(all.end(), part.begin(), part.end());
    return all;
  }
};

/// An optimizer without its type, so that the loops are compiled once.
struct Driver {
  std::function<void(const Objective&)> minimize;
  std::function<void()> flush;
  std::function<Doubles()> averaged;
  std::function<double()> loss_scale;
};

optim::Group bias_group(Settings& settings) {
  optim::Group group;
  settings.read("bias.lr_factor", group.lr_factor);
  settings.read("bias.weight_decay", group.weight_decay);
  if (settings.flag("bias.undecayed")) group.exclude.emplace_back(optim::L2Decay::name);
  if (settings.flag("bias.unclipped")) {
    if (settings.has("ClipByValue")) group.exclude.emplace_back(optim::ClipByValue::name);
    if (settings.has("ClipByNorm")) group.exclude.emplace_back(optim::ClipByNorm::name);
    if (settings.has("ClipByGlobalNorm")) group.exclude.emplace_back(optim::ClipByGlobalNorm::name);
  }
  return group;
}

optim::Piecewise piecewise(Settings& settings) {
  const Doubles boundaries = settings.list("Piecewise.boundaries");
  return {{boundaries.begin(), boundaries.end()}, settings.list("Piecewise.factors")};
}

template <class P, class... Policies>
constexpr bool among = (std::is_same_v<P, Policies> || ...);

template <class... Policies>
Driver drive(Quadratic& model, Settings& settings, const Policies&... policies) {
  const auto opt = std::make_shared<optim::Optimizer<Policies...>>(model, policies...);
  if (settings.has("bias")) opt->set_group("bias", bias_group(settings));
  if (settings.has("Piecewise")) opt->set_schedule(piecewise(settings));
  Driver driver;
  driver.minimize = [opt](const Objective& loss) { opt->minimize(loss); };
  if constexpr (among<optim::GradientMerge, Policies...>) driver.flush = [opt] { opt->flush(); };
  if constexpr (among<optim::LossScaler, Policies...>) driver.loss_scale = [opt] { return opt->loss_scale(); };
  if constexpr (among<optim::Ema, Policies...> || among<optim::ModelAverage, Policies...>) {
    driver.averaged = [opt, &model] {
      const auto scope = opt->averaged();
      return model.values();
    };
  }
  return driver;
}

/// Each list costs compile time, so each wrapper shares one with a rule.
Driver make_driver(Quadratic& model, Settings& s) {
  if (s.has("list.Sgd")) return drive(model, s, sgd(s), ema(s));
  if (s.has("list.Momentum")) return drive(model, s, gradient_merge(s), clip_by_norm(s), momentum(s));
  if (s.has("list.AdamW")) return drive(model, s, loss_scaler(s), adamw(s));
  if (s.has("list.Adamax")) return drive(model, s, l1_decay(s), adamax(s));
  if (s.has("list.Adagrad")) return drive(model, s, clip_by_value(s), adagrad(s));
  if (s.has("list.DecayedAdagrad")) return drive(model, s, decayed_adagrad(s), model_average(s));
  if (s.has("list.RmsProp")) return drive(model, s, l2_decay(s), rms_prop(s));
  if (s.has("list.Ftrl")) return drive(model, s, ftrl(s));
  if (s.has("list.Lamb")) return drive(model, s, clip_by_global_norm(s), lamb(s));
  if (s.has("list.LarsMomentum")) return drive(model, s, lars(s), lookahead(s));
  if (s.has("list.Adam")) {
    s.has("SkipNonFinite");  // it has no settings
    return drive(model, s, optim::SkipNonFinite{}, adam(s));
  }
  REQUIRE(s.has("list.stack"));
  return drive(model, s, loss_scaler(s), clip_by_global_norm(s), l2_decay(s), adam(s), lookahead(s), model_average(s));
}

void record(StoredRun& trace, const std::string& kind, const Doubles& values) {
  double total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) total += values[i] * std::cos(static_cast<double>(i));
  trace[kind + "_sums"].push_back(total);
  trace[kind + "_last"] = values;
}

/// Sampan's side of a stored run.
StoredRun run_quadratic(Settings& settings) {
  Quadratic model;
  const Driver driver = make_driver(model, settings);
  std::int64_t merged = 1;
  settings.read("GradientMerge.steps", merged);
  std::int64_t calls = 50 * merged;
  settings.read("run.calls", calls);
  const Doubles overflows = settings.list("run.overflows");

  StoredRun trace;
  for (std::int64_t call = 0; call < calls; ++call) {
    const bool overflow = std::count(overflows.begin(), overflows.end(), static_cast<double>(call)) > 0;
    const auto samples = static_cast<double>(settings.flag("run.weighted") ? 1 + 4 * call % 9 : 1);
    driver.minimize({model.loss(call, settings.flag("run.rows")) * (overflow ? HUGE_VAL : 1), samples});
    if ((call + 1) % merged != 0) {
      if (call + 1 < calls) continue;
      driver.flush();
    }
    record(trace, "live", model.values());
    if (settings.has("Ema") || settings.has("ModelAverage")) record(trace, "averaged", driver.averaged());
    if (settings.has("LossScaler")) trace["scales"].push_back(driver.loss_scale());
  }
  return trace;
}

/// Element by element, stopping at the first that differs.
void check_close(const Doubles& actual, const Doubles& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  std::size_t position = 0;
  while (position + 1 < actual.size() && std::abs(actual[position] - expected[position]) <= tolerance) ++position;
  CAPTURE(position);
  CHECK_THAT(actual.at(position), WithinAbs(expected[position], tolerance));
}

/// One element that starts at 1 and gets the given gradients.
struct Probe {
  explicit Probe(const std::string& list, StoredRun lines) {
    lines["list." + list];
    Settings settings(std::move(lines));
    model.bias.fill(1);
    driver = make_driver(model, settings);
    REQUIRE(settings.unread().empty());
  }

  double after(const Doubles& gradients) {
    for (const double gradient : gradients) driver.minimize({sum(model.bias * gradient), 1.0});
    return model.bias.at(0);
  }
  double averaged() const { return driver.averaged().at(static_cast<std::size_t>(model.table.size())); }

  Quadratic model;
  Driver driver;
};

/// From the gradients 0.5, -0.2 and 0.1, at a rate of 0.1.
double after_three_gradients(const std::string& rule, std::map<std::string, double> settings) {
  settings["lr"] = 0.1;
  StoredRun lines;
  for (const auto& [key, value] : settings) lines[detail::text(rule, ".", key)] = {value};
  return Probe(rule, lines).after({0.5, -0.2, 0.1});
}

}  // namespace

TEST_CASE("each rule and wrapper follows its oracle for 50 steps") {
  // Paddle rounds every setting to float, and runs some cases wholly in float.
  constexpr double tolerance = 1e-5;
  const auto runs = read_stored_runs("optimizers.txt");
  REQUIRE_FALSE(runs.empty());
  for (const auto& stored : runs) {
    INFO(stored.first);
    Settings settings(stored.second);
    const StoredRun trace = run_quadratic(settings);
    REQUIRE(trace.at("live_sums").size() == 50);
    for (const auto& line : trace) {
      INFO(line.first);
      check_close(line.second, settings.list(line.first), tolerance);
    }
    CAPTURE(settings.unread());
    CHECK(settings.unread().empty());
  }
}

TEST_CASE("three steps of each rule give what its formula gives in double") {
  const auto close_to = [](double value) { return WithinAbs(value, 1e-9); };
  const auto after = after_three_gradients;
  // Large, so that it shows where it stands.
  const std::pair<const std::string, double> epsilon{"epsilon", 0.01};
  CHECK_THAT(after("Momentum", {{"weight_decay", 0.01}}), close_to(0.8870647490));
  CHECK_THAT(after("Momentum", {{"weight_decay", 0.01}, {"nesterov", 1}}), close_to(0.8556572582));
  CHECK_THAT(after("Adam", {epsilon}), close_to(0.8315089749));
  CHECK_THAT(after("AdamW", {epsilon}), close_to(0.8287416304));
  CHECK_THAT(after("Adamax", {epsilon}), close_to(0.8510672972));
  CHECK_THAT(after("Adamax", {epsilon, {"like_pytorch", 1}}), close_to(0.8525731235));
  CHECK_THAT(after("Adagrad", {epsilon}), close_to(0.9204927079));
  CHECK_THAT(after("DecayedAdagrad", {epsilon}), close_to(0.6672458109));
  CHECK_THAT(after("RmsProp", {epsilon, {"like_pytorch", 1}}), close_to(0.6672458109));
  CHECK_THAT(after("RmsProp", {epsilon}), close_to(0.7311209365));
  CHECK_THAT(after("RmsProp", {epsilon, {"centered", 1}, {"momentum", 0.9}}), close_to(0.2653275771));
  CHECK_THAT(after("Ftrl", {{"l1", 0.1}, {"l2", 0.1}}), close_to(0.8643487578));
}

TEST_CASE("Ftrl without penalties is Adagrad, also when the rate changes") {
  const StoredRun drop{{"Piecewise.boundaries", {2, 4}}, {"Piecewise.factors", {1, 0.25, 2}}};
  const auto trained = [&](const std::string& rule, StoredRun lines) {
    lines.insert(drop.begin(), drop.end());
    return Probe(rule, lines).after({0.5, -0.2, 0.1, 0.7, -0.3});
  };
  CHECK_THAT(trained("Ftrl", {{"Ftrl.lr", {0.1}}}),
             WithinAbs(trained("Adagrad", {{"Adagrad.lr", {0.1}}, {"Adagrad.epsilon", {1e-30}}}), 1e-12));
}

TEST_CASE("lazy AdamW neither moves nor decays a row that is absent") {
  Probe probe("AdamW", {{"AdamW.lr", {0.5}}, {"AdamW.weight_decay", {0.5}}, {"AdamW.lazy", {1}}});
  probe.model.table.fill(1);
  probe.driver.minimize({sum(embedding(Tensor<Shape<1>, std::int64_t, Device>{2}, probe.model.table)), 1.0});
  CHECK_THAT(probe.model.table.at(2, 0), WithinAbs(1 - 0.5 * (1 + 0.5), 1e-7));
  CHECK(probe.model.table.at(3, 0) == 1);
}

TEST_CASE("ModelAverage of 1 to 7 is the mean of the last closed window and the open one") {
  // With rho and epsilon near 0, this rule moves by the rate, against the gradient's sign.
  Probe probe("DecayedAdagrad", {{"DecayedAdagrad.lr", {1}},
                                 {"DecayedAdagrad.rho", {0}},
                                 {"DecayedAdagrad.epsilon", {1e-30}},
                                 {"ModelAverage.rate", {0.5}},
                                 {"ModelAverage.min_window", {2}},
                                 {"ModelAverage.max_window", {4}}});
  probe.model.bias.fill(0);
  Doubles averages;
  for (int value = 1; value <= 7; ++value) {
    REQUIRE(probe.after({-1}) == Approx(value));
    averages.push_back(probe.averaged());
  }
  check_close(averages, {1, 1.5, 2, 3.5, 4, 4.5, 6}, 1e-12);
}

TEST_CASE("Lookahead's slow copy starts at the initial value") {
  // Each step takes a tenth off. Paddle, whose copy starts one step later, gives 0.855.
  Probe probe("LarsMomentum", {{"LarsMomentum.lr", {0.1}},
                               {"LarsMomentum.momentum", {0}},
                               {"LarsMomentum.trust", {1}},
                               {"LarsMomentum.weight_decay", {0}},
                               {"Lookahead.steps", {2}}});
  CHECK_THAT(probe.after({1, 1}), WithinAbs(0.905, 1e-12));
}

TEST_CASE("the moving average of a constant is that constant, also while it warms up") {
  // Paddle gives 1.0154 after the second step.
  Probe probe("Sgd", {{"Ema.warmup", {1}}});
  for (int step = 0; step < 4; ++step) {
    probe.after({0});
    CHECK_THAT(probe.averaged(), WithinAbs(1, 1e-12));
  }
}

}  // namespace sampan::test::oracle
