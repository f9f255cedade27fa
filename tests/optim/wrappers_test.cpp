#include <cmath>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "support/catch.hpp"
#include "support/saved_state.hpp"
#include "support/tensors.hpp"

namespace sampan::test::wrappers {
namespace {

using Weights = Parameter<Shape<dyn>, float, Device>;
using Ids = Tensor<Shape<dyn>, std::int64_t, Device>;

struct Parts {
  Weights weight{Vector{1, 1}};
  Weights bias{Vector{1}};
  Weights tied;
  Buffer<Shape<dyn>, float, Device> statistics{Vector{0, -INFINITY}};
  SAMPAN_MEMBERS(weight, bias, tied, statistics)

  Parts() { tied.tie_to(bias); }
  auto total() const { return sum(weight) + sum(bias); }
};

/// Its gradient is `slope`.
Loss<float, Device> line(const Weights& weights, double slope, double weight) { return {sum(weights * slope), weight}; }

}  // namespace

TEST_CASE("groups change the rate, the decay and the policies of the parameters that they match") {
  Parts parts;
  optim::Optimizer opt{parts, optim::Momentum{.lr = 1, .momentum = 0}, optim::L2Decay{0.5}, optim::ClipByGlobalNorm{1}};
  opt.set_group("t*d", {.lr_factor = 0.25, .exclude = {optim::ClipByGlobalNorm::name}});
  opt.set_group([](const std::string& /*name*/, const Dims& dims) { return dims[0] == 1; }, {.weight_decay = 2});
  opt.minimize(parts.total() * 3);
  CHECK(parts.weight.at(0) == Approx(1 - std::sqrt(0.5) - 0.5));  // the bias is not in the norm
  CHECK(parts.bias.item() == 1 - 0.25 * (3 + 2));                 // the rule's own decay stays zero

  CHECK_THROWS_WITH(opt.set_group("weigh", {}), ContainsSubstring("'weigh' matches no parameter"));
  CHECK_THROWS_AS(opt.set_group([](const std::string& name) { return name.empty(); }, {}), ValueError);
  CHECK_THROWS_WITH(opt.set_group("*", {.exclude = {"ema"}}), ContainsSubstring("clip_by_global_norm, l2_decay"));
  CHECK_THROWS_WITH(opt.set_group("*", {.lr_factor = -1}), ContainsSubstring("lr_factor"));
  optim::Optimizer twice{parts, optim::Momentum{.weight_decay = 1}, optim::L2Decay{1}, optim::ClipByGlobalNorm{1}};
  CHECK_THROWS_WITH(twice.set_group("*", {.weight_decay = 2}), ContainsSubstring("can only be 0"));
  optim::Optimizer plain{parts, optim::Sgd{}};
  CHECK_THROWS_WITH(plain.set_group("*", {.weight_decay = 1}), ContainsSubstring("add optim::L2Decay"));
}

TEST_CASE("a pattern's stars stand for any text") {
  for (const char* pattern : {"*", "**", "a.b.ab", "a*", "*ab", "a*b*b", "*.b.*", "a.b.ab*"}) {
    CHECK(detail::matches_pattern("a.b.ab", pattern));
  }
  for (const char* pattern : {"", "a", "b*", "*a", "a*b*b*b", "a.b.ab*b"}) {
    CHECK_FALSE(detail::matches_pattern("a.b.ab", pattern));
  }
}

TEST_CASE("merging weights each call by its loss in every form of a step, and flush ends a group early") {
  Weights weights(Vector{0});
  optim::Optimizer opt{weights, optim::GradientMerge{.steps = 4}, optim::Sgd{.lr = 1}};
  opt.minimize(line(weights, 8, 1));
  line(weights, 4, 2).backward();
  opt.step();
  opt.backward(line(weights, 16, 5));
  CHECK_THROWS_WITH(opt.flush(), ContainsSubstring("earlier backward"));
  opt.step();
  CHECK(weights.item() == 0);
  opt.minimize(line(weights, NAN, 0));
  CHECK(weights.item() == -12);

  opt.minimize(sum(weights * 3));
  opt.minimize(line(weights, -1, 3));
  opt.minimize(line(weights, 5, 4));
  opt.flush();
  opt.flush();
  CHECK(weights.item() == -14.5);

  opt.minimize(line(weights, 1, 0));
  opt.flush();
  CHECK(weights.item() == -14.5);
  CHECK(opt.steps() == 2);
}

TEST_CASE("a loss scale saves gradients that float16 would lose, and backs off when they overflow") {
  Weights weights(Vector{0});
  const auto loss = [&](double slope) { return sum(cast<float>(cast<float16>(weights)) * slope); };
  optim::Optimizer opt{weights, optim::LossScaler{.growth_interval = 2}, optim::Sgd{.lr = 0x1p30}};
  opt.minimize(loss(0x1p-30));
  CHECK(weights.item() == -1);
  opt.minimize(loss(1));
  CHECK(weights.item() == -1);
  CHECK(opt.loss_scale() == 32768);
  for (int step = 0; step < 2; ++step) {
    opt.backward(loss(0x1p-30));
    opt.step();
  }
  CHECK(weights.item() == -3);
  CHECK(opt.loss_scale() == 65536);
  CHECK(opt.steps() == 3);
  for (int step = 0; step < 20; ++step) opt.minimize(loss(NAN));
  CHECK(opt.loss_scale() == 1);

  loss(1).backward();
  CHECK_THROWS_WITH(opt.step(), ContainsSubstring("knows nothing of the LossScaler"));
}

TEST_CASE("a loss scale that never overflows stops growing while steps still move the parameters") {
  Weights weights(Vector{0});
  optim::Optimizer opt{weights, optim::LossScaler{.growth_interval = 1}, optim::Sgd{.lr = 0x1p20}};
  for (int step = 0; step < 130; ++step) opt.minimize(sum(weights * 0x1p-20));
  CHECK(opt.loss_scale() == 0x1p64);
  CHECK(weights.item() == -130);
}

TEST_CASE("a schedule follows the updates that were made, for longer than a GPU is told ahead") {
  Weights weights(Vector{0});
  optim::Optimizer opt{weights, optim::SkipNonFinite{}, optim::Sgd{.lr = 2}};
  std::vector<double> factors(2100);
  for (std::size_t i = 0; i < factors.size(); ++i) factors[i] = static_cast<double>(i % 7);
  opt.set_schedule([&](std::int64_t step) { return factors.at(static_cast<std::size_t>(step)); });
  for (int step = 0; step < 2100; ++step) {
    if (step % 500 == 3) opt.minimize(sum(weights * NAN));
    if (step == 10) CHECK(opt.current_lr() == 6);
    opt.minimize(sum(weights));
  }
  CHECK(weights.item() == -2 * 300 * 21);
  CHECK_THROWS_AS(opt.minimize(sum(weights)), std::out_of_range);

  opt.set_schedule([](std::int64_t step) { return 2100 - step; });
  opt.minimize(sum(weights));
  CHECK_THROWS_WITH(opt.minimize(sum(weights)), ContainsSubstring("step 2101 has -1"));
  CHECK_THROWS_WITH(opt.observe(1), ContainsSubstring("follows no metric"));
  CHECK(weights.item() == -2 * 300 * 21);
}

TEST_CASE("what a schedule has observed takes effect at once, and is saved") {
  Weights weights(Vector{0});
  optim::Optimizer first{weights, optim::Sgd{.lr = 1}};
  optim::Optimizer second{weights, optim::Sgd{.lr = 1}};
  for (auto* opt : {&first, &second}) opt->set_schedule(optim::OnPlateau{.gamma = 0.5, .patience = 0});
  first.observe(1);
  first.observe(2);
  first.minimize(sum(weights));
  copy_state(first, second);
  second.minimize(sum(weights));
  CHECK(weights.item() == -1);
}

TEST_CASE("the scope of averaged weights covers buffers, and restores the live ones after an exception") {
  Parts parts;
  optim::Optimizer opt{parts, optim::Sgd{.lr = 1}, optim::Ema{.decay = 0.5}};
  opt.set_group("bias", {.exclude = {optim::Ema::name}});
  {
    const auto scope = opt.averaged();
    CHECK(parts.weight.at(0) == 1);
  }
  opt.minimize(parts.total());
  parts.statistics.assign(Vector{3, -INFINITY});
  opt.minimize(parts.total() * 3);

  const auto evaluate = [&] {
    const auto scope = opt.averaged();
    CHECK(parts.weight.at(0) == Approx(-2));
    CHECK(parts.bias.item() == -3);
    CHECK(parts.statistics.to_vector() == Floats{2, -INFINITY});
    CHECK_THROWS_WITH(opt.minimize(parts.total()), ContainsSubstring("cannot make a step"));
    CHECK_THROWS_WITH(opt.averaged(), ContainsSubstring("again"));
    CHECK_THROWS_WITH(snapshot_state(opt), ContainsSubstring("cannot save"));
    throw std::logic_error("in the middle of an evaluation");
  };
  CHECK_THROWS_AS(evaluate(), std::logic_error);
  CHECK(parts.weight.at(0) == -3);
  CHECK(parts.statistics.at(0) == 3);
  opt.minimize(parts.total());

  parts.weight.set_frozen(true);
  const auto scope = opt.averaged();
  CHECK(parts.weight.at(0) == Approx((0 - 2 * 3 - 4 * 4) / 7.0));
}

TEST_CASE("lazy Adam leaves absent rows alone, even under a decay, while an averager still follows them") {
  Parameter<Shape<dyn, dyn>, float, Device> table(Matrix{{1}, {1}, {1}});
  optim::Optimizer opt{table, optim::Adam{.lr = 0.75, .lazy = true}, optim::L2Decay{0.1}, optim::Ema{.decay = 0.5}};
  for (const std::int64_t row : {2, 0, 2}) opt.minimize(sum(embedding(Ids{row}, table)));
  const float moved = table.at(0, 0);
  CHECK(moved == Approx(1 - 0.75 * (0.1 / 0.19) / std::sqrt(0.001 / 0.001999)));  // as the table's second update
  CHECK(table.at(1, 0) == 1);
  const auto scope = opt.averaged();
  CHECK(table.at(0, 0) == Approx((1 + 6 * moved) / 7));
}

TEST_CASE("a frozen parameter has no state and no decay") {
  Weights busy(Vector{1});
  Weights frozen(Vector::ones({10000}));
  frozen.set_frozen(true);
  const std::size_t before = memory_usage<Device>().in_use;
  optim::Optimizer opt{std::tie(busy, frozen), optim::Adam{}, optim::L2Decay{1}, optim::Ema{}};
  opt.minimize(sum(busy * frozen));
  CHECK(memory_usage<Device>().in_use - before < 10000 * sizeof(float));
  CHECK(frozen.at(0) == 1);
  CHECK(snapshot_state(opt).arrays.size() == 3);
}

TEST_CASE("the global norm and the skip span element types and devices") {
  Weights here(Vector{0});
  Parameter<Shape<dyn>, double> there(Tensor<Shape<dyn>, double>{0});
  optim::Optimizer opt{std::tie(here, there), optim::SkipNonFinite{}, optim::ClipByGlobalNorm{1}, optim::Sgd{.lr = 5}};
  for (const double slope : {4.0, double{INFINITY}}) {
    sum(here * 3).backward();
    sum(there * slope).backward();
    opt.step();
    CHECK(here.item() == Approx(-3));
    CHECK(there.item() == Approx(-4));
  }
}

TEST_CASE("state that does not fit is refused, and changes nothing") {
  Weights weights(Vector{0});
  Weights longer(Vector{0, 0});
  optim::Optimizer saved{weights, optim::Adam{}, optim::L2Decay{}, optim::Ema{}};
  saved.minimize(sum(weights));
  optim::Optimizer other_rule{weights, optim::Sgd{}};
  optim::Optimizer no_average{weights, optim::Adam{}};
  optim::Optimizer other_shape{longer, optim::Adam{}, optim::L2Decay{}, optim::Ema{}};
  CHECK_THROWS_WITH(copy_state(saved, other_rule), ContainsSubstring("the rule 'adam'"));
  CHECK_THROWS_WITH(copy_state(saved, no_average), ContainsSubstring("state.ema.average"));
  CHECK_THROWS_WITH(copy_state(saved, other_shape), ContainsSubstring("state.adam.moment1"));
  CHECK(no_average.steps() + other_shape.steps() == 0);
}

TEST_CASE("the wrappers refuse bad settings") {
  CHECK_THROWS_WITH((optim::ClipByValue{.max = 1, .min = 0.5}.validate()), ContainsSubstring("min <= 0"));
  CHECK_THROWS_WITH(optim::ClipByGlobalNorm{0}.validate(), ContainsSubstring("max_norm"));
  CHECK_THROWS_WITH(optim::GradientMerge{0}.validate(), ContainsSubstring("steps"));
  CHECK_THROWS_WITH(optim::LossScaler{.backoff = 2}.validate(), ContainsSubstring("backoff"));
  CHECK_THROWS_WITH(optim::Ema{.decay = 1}.validate(), ContainsSubstring("decay"));
  CHECK_THROWS_WITH(optim::ModelAverage{.max_window = 5}.validate(), ContainsSubstring("min_window"));
  CHECK_THROWS_WITH(optim::Lookahead{.alpha = NAN}.validate(), ContainsSubstring("alpha"));
}

}  // namespace sampan::test::wrappers
