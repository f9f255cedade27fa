// Losses and gradients that are not finite, or are nearly too large to be.
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <tuple>

#include "support/catch.hpp"
#include "support/saved_state.hpp"
#include "support/tensors.hpp"

namespace sampan::test::non_finite {
namespace {

using Weights = Parameter<Shape<dyn>, float, Device>;
using Ids = Tensor<Shape<dyn>, std::int64_t, Device>;

struct Net {
  Weights first{Vector{3, 4}};
  Weights wide{Vector::ones({333})};
  Parameter<Shape<dyn, dyn>, float, Device> table{Matrix::ones({5, 2})};
  SAMPAN_MEMBERS(first, wide, table)

  auto total() const { return sum(first) + sum(wide) + sum(embedding(Ids{1, 3, 1}, table)); }
  Floats values() const {
    return concat<0>(first.detach(), wide.detach(), reshape<Shape<dyn>>(table.detach())).to_vector();
  }
};

/// The message of the error, which a GPU gives at the next read.
std::string refusal_of(const std::function<void()>& step) {
  try {
    step();
    Vector{0}.item();
  } catch (const NonFiniteError& error) {
    return error.what();
  }
  return "no error";
}

/// Finite, with an infinite gradient for the elements that are 1.
auto cusp(const auto& x) { return sum(sqrt(x - 1)); }

void check_refusals(const auto&... policies) {
  Net net;
  Net untroubled;
  optim::Optimizer opt{net, policies...};
  optim::Optimizer other{untroubled, policies...};
  const auto good_step = [&] {
    opt.minimize(sum(net.first));
    other.minimize(sum(untroubled.first));
  };
  good_step();
  for (const Index at : {0, 127, 332}) {
    CHECK_THAT(refusal_of([&] { opt.minimize(net.total() + cusp(slice<0>(net.wide, at, at + 1))); }),
               ContainsSubstring("the gradient of 'wide' is not finite at step 2."));
  }
  CHECK_THAT(refusal_of([&] { opt.minimize(net.total() + cusp(embedding(Ids{4}, net.table))); }),
             ContainsSubstring("the gradient of 'table'"));
  CHECK_THAT(refusal_of([&] { opt.minimize(sum(net.first) + sum(net.wide * NAN)); }),
             ContainsSubstring("the loss is NaN at step 2, and the gradient of 'wide'"));
  CHECK_THAT(refusal_of([&] { opt.minimize(net.total() + INFINITY); }),
             ContainsSubstring("the loss is infinite at step 2."));
  (net.total() + NAN).backward();
  net.total().backward();
  CHECK_THAT(refusal_of([&] { opt.step(); }), ContainsSubstring("the loss is NaN"));
  CHECK(net.values() == untroubled.values());

  good_step();
  CHECK(net.values() == untroubled.values());
  CHECK(opt.steps() == 2);
}

}  // namespace

TEST_CASE("a bag's gradient is judged by its sums, however large their terms are") {
  Parameter<Shape<dyn, dyn>, float, Device> table{Matrix::zeros({4, 2})};
  optim::Optimizer opt{table, optim::Sgd{.lr = 0x1p-126}};
  const auto refusal_for = [&](const RaggedIds<Device>& ids, float slope) {
    return refusal_of([&] { opt.minimize(sum(embedding_bag(ids, table, SequencePooling::sum) * slope)); });
  };
  CHECK_THAT(refusal_for({{0, 1, 2, 2}}, 0x1p127F), ContainsSubstring("the gradient"));
  CHECK_THAT(refusal_for({{0, 1, 2}}, NAN), ContainsSubstring("the gradient"));
  CHECK(table.to_vector() == Floats(8, 0));
  CHECK(refusal_for({{0, 1, 2}}, 0x1p127F) == "no error");
  CHECK(table.to_vector() == Floats{-2, -2, -2, -2, -2, -2, 0, 0});
}

TEST_CASE("a loss or a gradient that is not finite is an error that changes nothing") {
  check_refusals(optim::Adam{});
  check_refusals(optim::ClipByGlobalNorm{1}, optim::Sgd{});
  check_refusals(optim::GradientMerge{}, optim::Sgd{});
}

TEST_CASE("a bad gradient of one element type stops the parameters of the other") {
  Weights floats(Vector{1});
  Parameter<Shape<dyn>, double, Device> doubles(Tensor<Shape<dyn>, double, Device>{1});
  optim::Optimizer opt{std::tie(floats, doubles), optim::Sgd{}};
  for (const bool in_floats : {true, false}) {
    (in_floats ? cusp(floats) : sum(floats)).backward();
    (in_floats ? sum(doubles) : cusp(doubles)).backward();
    CHECK_THAT(refusal_of([&] { opt.step(); }), ContainsSubstring(in_floats ? "'0'" : "'1'"));
  }
  CHECK(floats.item() == 1);
  CHECK(doubles.item() == 1);
}

TEST_CASE("a call that is not finite never reaches the parameters through a group") {
  Weights weights(Vector{1});
  optim::Optimizer opt{weights, optim::GradientMerge{.steps = 3}, optim::Sgd{.lr = 1}};
  opt.minimize(sum(weights * 2));
  const std::string refusal = refusal_of([&] {
    opt.minimize(sum(weights) + INFINITY);
    opt.flush();
  });
  CHECK_THAT(refusal, ContainsSubstring("the loss is infinite at step 1"));
  CHECK(weights.item() == 1);
  opt.minimize(sum(weights * 4));
  opt.flush();
  // A GPU looks only when the group closes, and so loses its first call.
  CHECK(weights.item() == (std::same_as<Device, Cpu> ? 1 - 3 : 1 - 4));
}

TEST_CASE("skipping ends in an error after a long run of skips") {
  const auto check = [](const auto& skipper) {
    Weights weights(Vector{1});
    optim::Optimizer opt{weights, skipper, optim::Sgd{.lr = 1}};
    const auto bad_step = [&] { opt.minimize(sum(weights * NAN)); };
    for (int run = 0; run < 2; ++run) {
      opt.minimize(sum(weights));
      for (int step = 0; step < 100; ++step) bad_step();
      CHECK(weights.item() == -run);
    }
    CHECK_THAT(refusal_of(bad_step), ContainsSubstring("after 100 steps in a row"));
    CHECK(opt.steps() == 2);
  };
  check(optim::SkipNonFinite{});
  check(optim::LossScaler{});
}

TEST_CASE("norms are right for gradients whose squares are too large for a float") {
  const float slope = GENERATE(1e20F, 2e38F);
  const auto moved_by = [&](const auto&... policies) {
    Weights weights(Vector::full(1e-6F, {100}));
    optim::Optimizer opt{weights, policies...};
    opt.minimize(sum(weights * slope));
    return 1e-6 - weights.at(99);
  };
  CHECK(moved_by(optim::ClipByGlobalNorm{1}, optim::Sgd{.lr = 1}) == Approx(0.1));
  CHECK(moved_by(optim::ClipByNorm{1}, optim::Sgd{.lr = 1}) == Approx(0.1));
  CHECK(moved_by(optim::LarsMomentum{.lr = 1, .trust = 0.5}) == Approx(0.5e-6));
}

TEST_CASE("a gradient whose square would overflow the rule's state is an error, unless it is clipped first") {
  Weights weights(Vector::zeros({100}));
  optim::Optimizer opt{weights, optim::Adam{.lr = 1}};
  CHECK_THAT(refusal_of([&] { opt.minimize(sum(weights * 1e25)); }), ContainsSubstring("the squares"));
  opt.minimize(sum(weights * 1e18));
  CHECK(weights.at(99) == Approx(-1));

  optim::Optimizer clipping{weights, optim::ClipByValue{}, optim::Adam{.lr = 1}};
  clipping.minimize(sum(weights * 1e25));
  CHECK(weights.at(99) == Approx(-2));
}

TEST_CASE("Lamb's ratio is right for weights whose squares are too large for a float") {
  Weights weights(Vector{1e20F, 1e20F});
  optim::Optimizer opt{weights, optim::Lamb{.lr = 0.25}};
  opt.minimize(sum(weights));
  CHECK(weights.at(0) == Approx(0.75e20));
}

}  // namespace sampan::test::non_finite
