#include <cmath>
#include <cstddef>
#include <tuple>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

using Weights = Parameter<Shape<dyn>, float, Device>;

struct TwoWeights {
  Weights first;
  Weights second;
  SAMPAN_MEMBERS(first, second)

  TwoWeights(const Vector& a, const Vector& b) : first(a), second(b) {}
};

}  // namespace

TEST_CASE("move_toward follows the formula on frozen weights and statistics, and copies counts") {
  manual_seed(3);
  nn::BatchNorm<1, Device> online;
  auto target = clone(online);
  nn::freeze(target);
  optim::Optimizer opt{online, optim::Sgd{.lr = 0.1}};
  const auto numbers = [](const auto& norm) {
    return Floats{norm.weight.item(), norm.bias.item(), norm.running_mean.item(), norm.running_var.item()};
  };
  std::vector<double> expected{1, 0, 0, 1};
  for (int step = 0; step < 3; ++step) {
    opt.minimize(mean(square(online(Matrix::randn({4, 1}) * 3) - 2)));
    const Floats goal = numbers(online);
    nn::move_toward(target, online, 0.3);
    CHECK(numbers(online) == goal);
    for (std::size_t i = 0; i < goal.size(); ++i) {
      expected[i] = 0.7 * expected[i] + 0.3 * goal[i];
      CHECK_THAT(numbers(target)[i], WithinAbs(expected[i], 1e-6));
    }
  }
  CHECK(target.num_batches_tracked.item() == 3);
  CHECK(target.weight.frozen());
}

TEST_CASE("move_toward moves a tied parameter once, and takes several modules") {
  TwoWeights target({0}, {0});
  TwoWeights source({8}, {8});
  target.second.tie_to(target.first);
  CHECK_THROWS_WITH(nn::move_toward(target, source, 0.5), ContainsSubstring("tied in the target but not in the"));
  source.second.tie_to(source.first);
  nn::move_toward(target, source, 0.5);
  CHECK(target.second.item() == 4);

  Buffer<Shape<1>, bfloat16, Device> narrow(Tensor<Shape<1>, bfloat16, Device>{1});
  const Buffer<Shape<1>, bfloat16> on_host(Tensor<Shape<1>, bfloat16>{5});
  nn::move_toward(std::tie(target, narrow), std::tie(source, on_host), 0.25);
  CHECK(target.first.item() == 5);
  CHECK(static_cast<float>(narrow.item()) == 2);
}

TEST_CASE("move_toward is exact at the rates 0 and 1, and where the two are equal") {
  TwoWeights target({1e20F, 1}, {-INFINITY, 0.1F});
  const TwoWeights source({1e-3F, INFINITY}, {-INFINITY, 0.1F});
  nn::move_toward(target, source, 0);
  CHECK(target.first.to_vector() == Floats{1e20F, 1});
  for (const double rate : {1e-50, 0.005, 0.99999999}) nn::move_toward(target.second, source.second, rate);
  CHECK(target.second.to_vector() == Floats{-INFINITY, 0.1F});
  TwoWeights extremes({-INFINITY}, {-3e38F});
  nn::move_toward(extremes, TwoWeights({3}, {3e38F}), 0.5);
  CHECK(extremes.first.item() == -INFINITY);
  CHECK(extremes.second.item() == 0);
  nn::move_toward(target, source, 1);
  CHECK(target.first.to_vector() == Floats{1e-3F, INFINITY});
}

TEST_CASE("move_toward refuses a bad rate or another model before it changes anything") {
  TwoWeights target({1}, {2});
  const TwoWeights source({3}, {4});
  for (const double rate : {-0.1, 1.5, std::nan("")}) {
    CHECK_THROWS_WITH(nn::move_toward(target, source, rate), ContainsSubstring("rate must be from 0 to 1"));
  }
  CHECK_THROWS_WITH(nn::move_toward(target, TwoWeights({3}, {4, 5}), 0.5),
                    ContainsSubstring("'second', float [2] where the target has parameter 'second', float [1]"));
  CHECK_THROWS_AS(nn::move_toward(target, source.first, 0.5), ShapeError);
  CHECK_THROWS_WITH(nn::move_toward(target, target, 0.5), ContainsSubstring("same tensor on both sides"));
  CHECK_THROWS_WITH(nn::move_toward(std::tie(target.first, target.second), std::tie(target.second, target.first), 1),
                    ContainsSubstring("same tensor on both sides"));
  CHECK(target.first.item() == 1);
}

TEST_CASE("move_toward records nothing, and a graph that needs the target's old values notices it") {
  const double rate = GENERATE(0.5, 1.0);
  TwoWeights target({1}, {2});
  const TwoWeights source({3}, {4});
  const auto stale = sum(square(target.first));
  const auto of_source = sum(square(source.second));
  nn::move_toward(target, source, rate);
  CHECK_THROWS_WITH(stale.backward(), ContainsSubstring("has been changed"));
  of_source.backward();
  CHECK(source.second.grad().item() == 8);
  sum(square(target.first)).backward();
  CHECK(target.first.grad().item() == (rate == 1 ? 6 : 4));
  CHECK_FALSE(source.first.has_grad());
}

#if defined(SAMPAN_TEST_CUDA)
TEST_CASE("each replay of a captured step moves the target again") {
  Weights online(Vector{0});
  Weights slow(Vector{0});
  Weights copied(Vector{0});
  optim::Optimizer opt{online, optim::Sgd{.lr = 1}};
  gpu::CapturedStep step{[&](const Vector& x) {
    opt.minimize(sum(online * x));
    nn::move_toward(slow, online, 0.5);
    nn::move_toward(copied, online, 1);
    return x;
  }};
  for (const float expected : {0.5F, 1.25F, 2.125F, 3.0625F, 4.03125F}) {
    const auto stale = sum(square(slow));
    step(Vector{-1});
    CHECK(slow.item() == expected);
    CHECK_THROWS_AS(stale.backward(), AutogradError);
  }
  CHECK(step.captured());
  CHECK(copied.item() == 5);
}
#endif

}  // namespace sampan::test
