#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <random>
#include <sampan/optim/schedules.hpp>
#include <string>
#include <utility>
#include <vector>

#include "optim/stored_runs.hpp"
#include "support/catch.hpp"
#include "support/saved_state.hpp"

namespace sampan::test {
namespace {

using optim::Cosine;
using optim::Exponential;
using optim::OnPlateau;
using optim::Piecewise;
using optim::Polynomial;
using optim::StepDecay;
using optim::Warmup;

template <class Schedule>
constexpr bool takes_metrics = requires(Schedule& schedule) { schedule.observe(0.0); };

/// The factor after each metric.
template <class Schedule>
std::vector<double> factors_after(Schedule& schedule, const std::vector<double>& metrics) {
  std::vector<double> factors;
  for (const double metric : metrics) {
    schedule.observe(metric);
    factors.push_back(schedule(1000));
  }
  return factors;
}

template <class Schedule>
detail::StateLoad stored_state_of(const Schedule& schedule) {
  detail::StateLoad load;
  load.values = snapshot_state(schedule).values;
  return load;
}

template <class Schedule>
std::string refusal_of(const Schedule& schedule) {
  try {
    schedule.validate();
  } catch (const ValueError& error) {
    return error.what();
  }
  return "accepted";
}

}  // namespace

TEST_CASE("the schedules give Paddle's and PyTorch's rates") {
  const std::map<std::string, std::function<double(std::int64_t)>> fixed{
      {"Paddle PiecewiseDecay", Piecewise{.boundaries = {1, 12, 18, 30}, .factors = {0, 1, 0.5, 0.25, 0.01}}},
      {"Paddle StepDecay", StepDecay{.steps = 7}},
      {"Paddle ExponentialDecay", Exponential{.gamma = 0.93}},
      {"Paddle NaturalExpDecay", Exponential{.steps = 20, .gamma = std::exp(-1.0)}},
      {"Paddle CosineAnnealingDecay", Cosine{.steps = 49, .floor = 0.1}},
      {"Paddle PolynomialDecay", Polynomial{.steps = 40, .power = 2.5, .floor = 0.05}},
      {"Paddle LinearWarmup", Warmup{8}},
      {"Paddle LinearWarmup of PolynomialDecay",
       Warmup{{.steps = 8, .start = 0.1}, Polynomial{.steps = 30, .power = 2}}},
      {"PyTorch MultiStepLR", Piecewise{.boundaries = {12, 18}, .factors = {1, 0.5, 0.25}}},
      {"PyTorch StepLR", StepDecay{.steps = 9, .gamma = 0.5}},
      {"PyTorch CosineAnnealingLR", Cosine{.steps = 60}},
      {"PyTorch PolynomialLR", Polynomial{.steps = 40}}};
  std::map<std::string, OnPlateau> observing{
      {"Paddle ReduceOnPlateau", OnPlateau{}},
      {"Paddle ReduceOnPlateau with a cooldown",
       OnPlateau{.gamma = 0.5, .patience = 1, .threshold = 0.02, .cooldown = 3, .floor = 0.02}},
      {"PyTorch ReduceLROnPlateau",
       OnPlateau{.mode = OnPlateau::Mode::max, .gamma = 0.7, .patience = 2, .threshold = 0.01}}};

  const auto runs = read_stored_runs("schedules.txt");
  REQUIRE(runs.size() == fixed.size() + observing.size());
  for (const auto& entry : runs) {
    const std::string& name = entry.first;
    const std::vector<double>& factors = entry.second.at("factors");
    const bool observes = observing.contains(name);
    REQUIRE(factors.size() == 50);
    CHECK(factors.front() != factors.back());
    for (std::size_t i = 0; i < factors.size(); ++i) {
      const auto step = static_cast<std::int64_t>(i);
      CAPTURE(name, step);
      CHECK_THAT(observes ? observing.at(name)(step) : fixed.at(name)(step), WithinAbs(factors[i], 1e-12));
      if (observes) observing.at(name).observe(entry.second.at("metrics").at(i));
    }
  }
}

TEST_CASE("a boundary's own step has the next factor, however large it is") {
  const std::int64_t far = (std::int64_t{1} << 60) + 1;
  const Piecewise schedule{.boundaries = {12000, far}, .factors = {1, 0.5, 0.25}};
  CHECK(schedule(11999) == 1);
  CHECK(schedule(12000) == 0.5);
  CHECK(schedule(far - 1) == 0.5);
  CHECK(schedule(far) == 0.25);
  CHECK(Piecewise{.factors = {0.3}}(7) == 0.3);
}

TEST_CASE("cosine and polynomial decay fall from 1 to their floor, and stay there") {
  std::mt19937 random(4);
  for (int trial = 0; trial < 50; ++trial) {
    const auto steps = static_cast<std::int64_t>(1 + random() % 40);
    const double floor = static_cast<double>(random() % 64) / 64;
    const double power = static_cast<double>(1 + random() % 12) / 4;
    CAPTURE(steps, floor, power);
    const std::vector<std::function<double(std::int64_t)>> schedules{
        Cosine{.steps = steps, .floor = floor}, Polynomial{.steps = steps, .power = power, .floor = floor}};
    for (const auto& schedule : schedules) {
      CHECK(schedule(0) == 1);
      for (std::int64_t step = 0; step < steps; ++step) REQUIRE(schedule(step + 1) < schedule(step));
      for (const std::int64_t step : {steps, 2 * steps, std::numeric_limits<std::int64_t>::max()}) {
        CHECK(schedule(step) == floor);
      }
    }
  }
}

TEST_CASE("a warm-up rises to the first factor of any callable, which then counts from 0") {
  const Warmup schedule{4, [](std::int64_t step) { return 8.0 / static_cast<double>(step + 1); }};
  std::vector<double> factors;
  for (const std::int64_t step : {0, 1, 2, 3, 4, 5, 7}) factors.push_back(schedule(step));
  CHECK(factors == std::vector<double>{0, 2, 4, 6, 8, 4, 2});
  CHECK(Warmup{0}(0) == 1);

  static_assert(!takes_metrics<Warmup<Cosine>> && !Stateful<Warmup<Cosine>>);
  static_assert(takes_metrics<Warmup<OnPlateau>> && Stateful<Warmup<OnPlateau>>);
}

TEST_CASE("a metric that is not finite is no improvement, and never becomes the best") {
  const auto mode = GENERATE(OnPlateau::Mode::min, OnPlateau::Mode::max);
  const double better = mode == OnPlateau::Mode::min ? 0.5 : 2;
  OnPlateau schedule{.mode = mode, .gamma = 0.5, .patience = 0};
  CHECK(factors_after(schedule, {NAN, 1, INFINITY, -INFINITY, NAN, better}) ==
        std::vector<double>{0.5, 0.5, 0.25, 0.125, 0.0625, 0.0625});
}

TEST_CASE("without a mode, a metric that has only risen is refused rather than cut for") {
  OnPlateau schedule{.patience = 2};
  CHECK(factors_after(schedule, {0.5, 0.49, 0.6, 0.7}) == std::vector<double>{1, 1, 1, 1});
  CHECK_THROWS_WITH(schedule.observe(0.8), ContainsSubstring(".mode = ScoreMode::max"));
  CHECK(schedule(0) == 1);

  // With the line added, the run goes on from its checkpoint.
  OnPlateau stated{.mode = ScoreMode::max, .patience = 2};
  detail::StateLoad load = stored_state_of(schedule);
  StateReader reader(load);
  stated.load_state(reader);
  CHECK(load.unclaimed().empty());
  for (const auto& commit : load.commits) commit();
  CHECK(factors_after(stated, {0.8, 0.7, 0.7, 0.7}) == std::vector<double>{1, 1, 1, 0.1});

  // A loss that is flat, or that rises after it has fallen, is cut for.
  for (const std::vector<double>& losses : {std::vector<double>{1, 1, 1, 1}, {2, 1, 1.5, 2, 2.5}}) {
    OnPlateau unstated{.patience = 2};
    CHECK(factors_after(unstated, losses).back() == 0.1);
  }
  OnPlateau overfitting{.patience = 2};
  CHECK(factors_after(overfitting, {0.35, 0.31, 0.28, 0.4, 0.6, 0.8}).back() == 0.1);
}

TEST_CASE("the threshold also holds for negative metrics") {
  OnPlateau schedule{.gamma = 0.5, .patience = 0, .threshold = 0.1};
  CHECK(factors_after(schedule, {-10, -9.5, -10.5, -11.5}) == std::vector<double>{1, 0.5, 0.25, 0.25});
}

TEST_CASE("a plateau schedule resumes exactly from any point, also inside a warm-up") {
  const Warmup fresh{5, OnPlateau{.gamma = 0.7, .patience = 2, .threshold = 0.01, .cooldown = 2}};
  const std::vector<double> metrics = read_stored_runs("schedules.txt").at("Paddle ReduceOnPlateau").at("metrics");
  for (auto cut = metrics.begin(); cut != metrics.end(); ++cut) {
    auto unbroken = fresh;
    factors_after(unbroken, {metrics.begin(), cut});
    detail::StateLoad load = stored_state_of(unbroken);

    auto resumed = fresh;
    resumed.observe(-1);  // a best that the load must forget
    StateReader reader(load);
    resumed.load_state(reader);
    CHECK(load.unclaimed().empty());
    CHECK(resumed(5) == 1);
    for (const auto& commit : load.commits) commit();
    CHECK(factors_after(resumed, {cut, metrics.end()}) == factors_after(unbroken, {cut, metrics.end()}));
    CHECK(resumed(5) < 1);
  }
}

TEST_CASE("a plateau schedule refuses state that it cannot have had") {
  OnPlateau schedule;
  detail::StateLoad load = stored_state_of(schedule);
  using Damage = std::pair<std::string, detail::SavedValue>;
  const Damage damage = GENERATE(Damage{"mode", std::string("max")}, Damage{"factor", std::nan("")},
                                 Damage{"factor", 2.0}, Damage{"best", std::nan("")},
                                 Damage{"failures", std::int64_t{-1}}, Damage{"cooldown_left", std::int64_t{-1}});
  load.values[damage.first] = damage.second;
  StateReader reader(load);
  CHECK_THROWS_AS(schedule.load_state(reader), IoError);
  CHECK(load.commits.empty());
}

TEST_CASE("a schedule names the setting that it refuses") {
  CHECK(refusal_of(Piecewise{}) == "Piecewise: there must be one more factor than boundaries, but there are 0 and 0");
  CHECK_THAT(refusal_of(Piecewise{{5, 5}, {1, 1, 1}}), EndsWith("must increase, but 5 follows 5"));
  CHECK_THAT(refusal_of(Piecewise{{-1}, {1, 1}}), ContainsSubstring("first boundary"));
  CHECK_THAT(refusal_of(Piecewise{{1}, {1, NAN}}), ContainsSubstring("each factor"));
  CHECK(refusal_of(StepDecay{}) == "StepDecay: steps must be at least 1, but it is 0");
  CHECK_THAT(refusal_of(StepDecay{.steps = 1, .gamma = -1}), StartsWith("StepDecay: gamma"));
  CHECK_THAT(refusal_of(Exponential{}), StartsWith("Exponential: gamma"));
  CHECK_THAT(refusal_of(Exponential{.steps = 0, .gamma = 0.5}), StartsWith("Exponential: steps"));
  CHECK_THAT(refusal_of(Cosine{}), StartsWith("Cosine: steps"));
  CHECK_THAT(refusal_of(Cosine{.steps = 1, .floor = 1.5}), StartsWith("Cosine: floor"));
  CHECK_THAT(refusal_of(Polynomial{}), StartsWith("Polynomial: steps"));
  CHECK_THAT(refusal_of(Polynomial{.steps = 1, .power = INFINITY}), StartsWith("Polynomial: power"));
  CHECK_THAT(refusal_of(Polynomial{.steps = 1, .floor = NAN}), StartsWith("Polynomial: floor"));
  CHECK_THAT(refusal_of(Warmup{-1}), StartsWith("Warmup: steps"));
  CHECK_THAT(refusal_of(Warmup{{.steps = 1, .start = -0.5}}), StartsWith("Warmup: start"));
  CHECK_THAT(refusal_of(Warmup{1, Polynomial{}}), StartsWith("Polynomial: steps"));
  CHECK_THAT(refusal_of(OnPlateau{.gamma = 1}), StartsWith("OnPlateau: gamma"));
  CHECK_THAT(refusal_of(OnPlateau{.patience = -1}), StartsWith("OnPlateau: patience"));
  CHECK_THAT(refusal_of(OnPlateau{.threshold = -1}), StartsWith("OnPlateau: threshold"));
  CHECK_THAT(refusal_of(OnPlateau{.cooldown = -1}), StartsWith("OnPlateau: cooldown"));
  CHECK_THAT(refusal_of(OnPlateau{.floor = 2}), StartsWith("OnPlateau: floor"));
  // Called directly, these would otherwise divide by zero and read past the end.
  CHECK_THROWS_AS(StepDecay{}(1), ValueError);
  CHECK_THROWS_AS(Piecewise{}(1), ValueError);
}

}  // namespace sampan::test
