// What an optimizer does when something else happens between two of its steps.
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <sampan/tensor/state_origin.hpp>
#include <tuple>

#include "support/catch.hpp"
#include "support/saved_state.hpp"
#include "support/tensors.hpp"

namespace sampan::test::between_steps {
namespace {

using Weights = Parameter<Shape<dyn>, float, Device>;

struct Heads {
  Weights busy{Vector{0}};
  Weights rare{Vector{8}};
  SAMPAN_MEMBERS(busy, rare)
};

template <class Averager>
float average_of(auto& opt, const Weights& weights) {
  const auto scope = opt.template averaged<Averager>();
  return weights.item();
}

}  // namespace

TEST_CASE("averages follow a parameter in the steps in which it is idle or frozen") {
  const bool freezes = GENERATE(false, true);
  Heads heads;
  optim::Optimizer opt{heads, optim::Sgd{.lr = 1}, optim::Ema{.decay = 0.5},
                       optim::ModelAverage{.rate = 1, .min_window = 3, .max_window = 3}};
  // After these five steps it is 8, 8, 7, 7 and 7.
  for (int step = 0; step < 5; ++step) {
    heads.rare.set_frozen(freezes && step != 2);
    opt.minimize(step == 2 ? sum(heads.busy + heads.rare) : sum(heads.busy));
    if (step == 2) copy_state(opt, opt);
  }
  CHECK(heads.rare.item() == 7);
  CHECK(average_of<optim::Ema>(opt, heads.rare) == Approx((8 * (1 + 2) + 7 * (4 + 8 + 16)) / 31.0));
  CHECK(average_of<optim::ModelAverage>(opt, heads.rare) == Approx((8 + 8 + 7 + 7 + 7) / 5.0));
}

TEST_CASE("a write from outside restarts Lookahead's slow weights, but averaged() and a checkpoint do not") {
  Weights weights(Vector{0});
  optim::Optimizer opt{weights, optim::Sgd{.lr = 1}, optim::Lookahead{.alpha = 0.5, .steps = 2}, optim::Ema{}};
  const auto climb = [&] { opt.minimize(-sum(weights)); };
  climb();
  average_of<optim::Ema>(opt, weights);
  const detail::SavedState halfway = snapshot_state(opt);
  climb();
  CHECK(weights.item() == 1);

  weights.fill(1);
  restore_state(halfway, opt);
  climb();
  CHECK(weights.item() == 1);

  climb();
  weights.fill(10);
  SECTION("at once") {}
  SECTION("after averaged()") { average_of<optim::Ema>(opt, weights); }
  SECTION("through a checkpoint") { copy_state(opt, opt); }
  climb();
  CHECK(weights.item() == 10.5);
}

TEST_CASE("weights that are loaded after their optimizer keep its slow weights") {
  const auto made_for = [](Weights& weights) {
    return optim::Optimizer{weights, optim::Sgd{.lr = 1}, optim::Lookahead{.alpha = 0.5, .steps = 2}};
  };
  Weights saved(Vector{0});
  auto saved_opt = made_for(saved);
  saved_opt.minimize(-sum(saved));

  Weights weights(Vector{5});
  auto opt = made_for(weights);
  const bool were_loaded_before = GENERATE(false, true);
  if (were_loaded_before) weights.fill(1);
  restore_state(snapshot_state(saved_opt), opt);
  weights.fill(were_loaded_before ? 10 : 1);
  opt.minimize(-sum(weights));
  CHECK(weights.item() == (were_loaded_before ? 10.5 : 1));
}

TEST_CASE("what a group has gathered is applied to a parameter that is frozen before it closes") {
  Heads heads;
  optim::Optimizer opt{heads, optim::GradientMerge{.steps = 2}, optim::Sgd{.lr = 1}};
  opt.minimize(sum(heads.busy + 6 * heads.rare));
  heads.rare.set_frozen(true);
  for (int call = 0; call < 3; ++call) opt.minimize(sum(heads.busy + 6 * heads.rare));
  CHECK(heads.rare.item() == 8 - 6.0F / 2);
  CHECK(heads.rare.frozen());
}

TEST_CASE("another number of trainers can resume between groups, but not within one") {
  Heads heads;
  optim::Optimizer opt{heads, optim::GradientMerge{.steps = 2}, optim::Sgd{.lr = 1}};
  const auto saved_by_eight = [&] {
    detail::SavedState state = snapshot_state(opt);
    detail::StateLoad origin;
    detail::StateOrigin{.saved_trainers = 8, .trainers = 2}.add_to(origin);
    state.values.merge(origin.values);
    return state;
  };
  opt.minimize(sum(heads.busy));
  CHECK_THROWS_WITH(restore_state(saved_by_eight(), opt), ContainsSubstring("only the 8 trainers"));
  opt.flush();
  detail::StateLoad closed;
  closed.values = saved_by_eight().values;
  StateReader reader(closed);
  CHECK_NOTHROW(opt.load_state(reader));
}

TEST_CASE("a checkpoint restores the rate, unless the program states another") {
  Weights weights(Vector{0});
  const auto made_with = [&](double lr) { return optim::Optimizer{weights, optim::Sgd{.lr = lr}}; };
  auto saved = made_with(1);
  saved.minimize(sum(weights));
  saved.set_lr(0.5);
  const auto next_move = [&](auto& opt, const detail::SavedState& state) {
    restore_state(state, opt);
    weights.fill(0);
    opt.minimize(-sum(weights));
    return weights.item();
  };
  auto unchanged = made_with(1);
  CHECK(next_move(unchanged, snapshot_state(saved)) == 0.5);
  unchanged.set_lr(3);
  CHECK(next_move(unchanged, snapshot_state(saved)) == 0.5);

  auto changed = made_with(0.125);
  CHECK(next_move(changed, snapshot_state(saved)) == 0.125);
  auto preset = made_with(1);
  preset.set_lr(0.25);
  CHECK(next_move(preset, snapshot_state(saved)) == 0.25);

  preset.set_lr(2);
  auto preset_again = made_with(1);
  preset_again.set_lr(0.25);
  CHECK(next_move(preset_again, snapshot_state(preset)) == 2);

  // A search for a rate saves the start, tries some, and goes back.
  auto searching = made_with(1);
  const detail::SavedState start = snapshot_state(searching);
  searching.set_lr(1e-7);
  searching.minimize(sum(weights));
  CHECK(next_move(searching, start) == 1);
}

TEST_CASE("only a group turns off the trust ratio of LarsMomentum and Lamb") {
  const auto check = [](const auto& rule, double without_ratio) {
    Heads heads;
    heads.busy.fill(8);
    optim::Optimizer opt{heads, rule};
    opt.set_group("rare", {.weight_decay = 0});
    opt.minimize(sum(heads.busy + heads.rare) * 3);
    CHECK(heads.busy.item() == Approx(8 - 0.5 * 8));
    CHECK(heads.rare.item() == Approx(without_ratio));
  };
  check(optim::LarsMomentum{.lr = 0.5, .trust = 1, .weight_decay = 0}, 8 - 0.5 * 3);
  check(optim::Lamb{.lr = 0.5, .weight_decay = 0}, 8 - 0.5);
}

TEST_CASE("a parameter has no arrays for the policies that a group excludes it from") {
  constexpr Index size = 10000;
  const auto arrays = [](std::size_t bytes) { return bytes / (size * sizeof(float)); };
  Heads heads;
  heads.rare = Weights(Vector::zeros({size}));
  const std::size_t before = memory_usage<Device>().in_use;
  optim::Optimizer opt{heads, optim::Momentum{.lr = 1, .momentum = 0.5}, optim::Lookahead{}, optim::Ema{.decay = 0.5}};
  opt.set_group("rare", {.exclude = {optim::Lookahead::name}});
  opt.minimize(sum(heads.rare));
  opt.minimize(sum(heads.rare));
  CHECK(arrays(memory_usage<Device>().in_use - before) == 2);
  {
    const auto scope = opt.averaged();
    CHECK(heads.rare.at(size - 1) == Approx((-1 - 2 * 2.5) / 3));
  }
  opt.set_group("rare", {.exclude = {optim::Ema::name}});
  opt.minimize(sum(heads.rare));
  CHECK(arrays(memory_usage<Device>().in_use - before) == 1);
  CHECK(heads.rare.at(size - 1) == -1 - 1.5 - 1.75);
}

TEST_CASE("a long group of sparse gradients takes little more memory than its table") {
  const bool also_dense = GENERATE(false, true);
  Parameter<Shape<dyn, dyn>, float, Device> table(Matrix::zeros({16, 8}));
  optim::Optimizer opt{table, optim::GradientMerge{.steps = 1000}, optim::Sgd{.lr = 1}};
  const Tensor<Shape<dyn>, std::int64_t, Device> ids{3, 15, 3, 3, 7, 3, 15, 3};
  const std::size_t before = memory_usage<Device>().in_use;
  for (int call = 0; call < 127; ++call) opt.minimize(sum(embedding(ids, table)));
  CHECK(memory_usage<Device>().in_use - before < std::size_t{16} * 1024);
  opt.minimize(sum(embedding(ids, table)) + (also_dense ? sum(table) * 128 : sum(Vector{0})));
  opt.flush();
  const float dense = also_dense ? 1 : 0;
  CHECK(table.at(0, 0) == -dense);
  CHECK(table.at(3, 7) == -5 - dense);
  CHECK(table.at(15, 0) == -2 - dense);
}

}  // namespace sampan::test::between_steps
