#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>

#include "support/catch.hpp"
#include "support/own_formulas.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

using Weights = Parameter<Shape<dyn>, float, Device>;
using Ids = Tensor<Shape<dyn>, std::int64_t, Device>;

/// The parameter after three steps from 1, with the gradients 0.5, -0.2 and 0.1.
template <class T, class... Policies>
double after_three_steps(const Policies&... policies) {
  Parameter<Shape<dyn>, T, Device> parameter(Tensor<Shape<dyn>, T, Device>::ones({37}));
  optim::Optimizer opt{parameter, policies...};
  for (const double gradient : {0.5, -0.2, 0.1}) opt.minimize(sum(parameter * gradient));
  return parameter.at(36);
}

}  // namespace

TEST_CASE("the rules follow their formulas") {
  // Computed in double from the formulas. The large epsilon exposes where it stands.
  CHECK(after_three_steps<double>(optim::Sgd{.lr = 0.1}) == Approx(0.96).epsilon(1e-12));
  const optim::Momentum momentum{.lr = 0.1, .weight_decay = 0.01};
  const optim::Momentum nesterov{.lr = 0.1, .nesterov = true, .weight_decay = 0.01};
  const optim::Adam adam{.lr = 0.1, .epsilon = 0.01};
  CHECK(after_three_steps<double>(momentum) == Approx(0.8870647490).epsilon(1e-9));
  CHECK(after_three_steps<double>(nesterov) == Approx(0.8556572582).epsilon(1e-9));
  CHECK(after_three_steps<double>(adam) == Approx(0.8315089749).epsilon(1e-9));
  CHECK(after_three_steps<float>(nesterov) == Approx(0.8556572582).epsilon(1e-6));
  CHECK(after_three_steps<float>(adam) == Approx(0.8315089749).epsilon(1e-6));
}

TEST_CASE("policies run in the order of their stages, each with its own state") {
  // Doubled gradients 1, -0.4, 0.2: velocities 1, 0.1, 0.25, and running totals 1, 0.6, 0.8.
  const optim::Momentum rule{.lr = 0.1, .momentum = 0.5};
  CHECK(after_three_steps<float>(AddHistory{}, rule, DoubleGradient{}) == Approx(1 - 0.135 + 2.4));
}

TEST_CASE("the three forms of a step do the same") {
  const Matrix x = Matrix::randn({6, 3});
  const Matrix y = Matrix::randn({6, 2});
  nn::Linear<3, 2, Device> first;
  auto second = first;
  auto third = first;
  optim::Optimizer first_opt{first, optim::Adam{}};
  optim::Optimizer second_opt{second, optim::Adam{}};
  optim::Optimizer third_opt{third, optim::Adam{}};
  for (int step = 0; step < 3; ++step) {
    const auto loss = mse_loss(first(x), y);
    loss.backward();
    first_opt.step();
    second_opt.minimize(mse_loss(second(x), y));
    const auto reported = third_opt.minimize(third, std::pair{x, y}, [](const auto& model, const auto& batch) {
      return mse_loss(model(batch.first), batch.second);
    });
    CHECK(reported.item() == loss.item());
  }
  CHECK(first.weight.to_vector() == second.weight.to_vector());
  CHECK(first.weight.to_vector() == third.weight.to_vector());
  CHECK_FALSE(first.weight.has_grad());
  CHECK(first_opt.steps() == 3);
}

TEST_CASE("minimize leaves another optimizer's parameters and graph alone") {
  Weights generator(Vector{2});
  Weights critic(Vector{3});
  optim::Optimizer generator_opt{generator, optim::Sgd{.lr = 0.1}};
  optim::Optimizer critic_opt{critic, optim::Sgd{.lr = 0.25}};
  const auto fake = square(generator);
  critic_opt.minimize(sum(fake * critic));
  CHECK(critic.item() == 2);
  CHECK_FALSE(generator.has_grad());
  generator_opt.minimize(sum(fake * critic));
  CHECK(generator.item() == Approx(2 - 0.1 * 2 * 2 * 2));
  CHECK_FALSE(critic.has_grad());
}

TEST_CASE("a parameter that no optimizer holds is reported before anything changes") {
  Weights held(Vector{1});
  Weights forgotten(Vector{1, 1, 1});
  optim::Optimizer opt{held, optim::Sgd{.lr = 1}};
  CHECK_THROWS_WITH(opt.minimize(sum(held * forgotten)), ContainsSubstring("[3] that belongs to no optimizer"));
  sum(held * forgotten).backward();
  CHECK_THROWS_AS(opt.step(), AutogradError);
  CHECK(held.item() == 1);

  forgotten.set_frozen(true);
  opt.step();
  CHECK(held.item() == -2);
  forgotten.set_frozen(false);
  opt.allow_unowned_parameters();
  opt.minimize(sum(held * forgotten));
  CHECK(held.item() == -5);
}

TEST_CASE("a thawed parameter starts with its own first update") {
  Weights busy(Vector{0});
  Weights late(Vector{0});
  late.set_frozen(true);
  optim::Optimizer opt{std::tie(busy, late), optim::Adam{.lr = 0.5}};
  for (int step = 0; step < 5; ++step) opt.minimize(sum(busy + late));
  CHECK(late.item() == 0);
  late.set_frozen(false);
  opt.set_lr(0.25);
  opt.minimize(sum(busy + late));
  CHECK(late.item() == Approx(-0.25));
}

TEST_CASE("a step invalidates a graph that needs the old values") {
  Weights weights(Vector{3});
  optim::Optimizer opt{weights, optim::Sgd{}};
  const auto stale = sum(square(weights));
  opt.minimize(sum(weights));
  CHECK_THROWS_WITH(opt.minimize(stale), ContainsSubstring("optimizer step"));
}

TEST_CASE("row-sparse gradients update as dense ones do") {
  nn::Embedding<50, 7, Device> sparse;
  auto dense = sparse;
  optim::Optimizer sparse_opt{sparse, optim::Adam{.lr = 0.1}};
  optim::Optimizer dense_opt{dense, optim::Adam{.lr = 0.1}};
  for (const Ids& ids : {Ids{3, 49, 3, 0}, Ids::zeros({0}), Ids{7}, Ids{3, 8, 8}}) {
    const Ids more{8, 20};
    const bool also_dense = ids.size() == 1;
    const auto penalty = [&](const auto& table) {
      return sum(also_dense ? Matrix(square(table.weight)) : Matrix{{0}});
    };
    sparse_opt.minimize(sum(square(sparse(ids))) + sum(sparse(more)) + penalty(sparse));
    dense_opt.minimize(sum(square(index_select<0>(dense.weight, ids))) + sum(index_select<0>(dense.weight, more)) +
                       penalty(dense));
    CHECK(largest_difference(sparse.weight, dense.weight) < 1e-5);
  }
}

TEST_CASE("an embedding's gradient takes memory for its rows only") {
  const nn::Embedding<100000, 8, Device> table;
  const std::size_t before = memory_usage<Device>().in_use;
  sum(table(Ids{5, 99999, 5})).backward();
  CHECK(memory_usage<Device>().in_use - before < 4096);
  CHECK(table.weight.grad().at(5, 7) == 2);
}

TEST_CASE("bad settings are refused") {
  Weights weights(Vector{1});
  CHECK_THROWS_WITH((optim::Optimizer{weights, optim::Sgd{.lr = -1}}), ContainsSubstring("lr"));
  CHECK_THROWS_WITH((optim::Optimizer{weights, optim::Adam{.beta2 = 1}}), ContainsSubstring("adam: beta2"));
  nn::Relu empty;
  CHECK_THROWS_WITH((optim::Optimizer{empty, optim::Sgd{}}), ContainsSubstring("no parameters"));
}

TEST_CASE("a moved model trains, repeats bit for bit, and soon asks the system for no memory", "[threads]") {
  using Net = nn::Sequential<nn::Linear<64, 256, Device>, nn::Relu, nn::Dropout, nn::Linear<256, 4, Device>>;
  const auto train = [] {
    manual_seed(5);
    const Matrix x = Matrix::randn({128, 64});
    const auto labels = argmax(slice<1>(x, 0, 4));
    Net original;
    optim::Optimizer opt{original, optim::Adam{.lr = 0.01}};
    Net net = std::move(original);
    std::size_t allocations = 0;
    for (int step = 0; step < 40; ++step) {
      if (step == 20) allocations = memory_usage<Device>().system_allocations;
      opt.minimize(cross_entropy(net(x), labels));
    }
    // Scratch memory is the exception: two threads may or may not need theirs at the same moment.
    CHECK(memory_usage<Device>().system_allocations <= allocations + static_cast<std::size_t>(num_threads()));
    nn::eval(net);
    CHECK(sum(argmax(net(x)) == labels).item() >= 125);
    return net.layer<0>().weight.to_vector();
  };
  const Floats first_run = train();
  CHECK(train() == first_run);
}

TEST_CASE("a forgotten backward and a forgotten gradient are reported") {
  Weights weights(Vector{1});
  const Weights stray(Vector{1});
  optim::Optimizer opt{weights, optim::Sgd{.lr = 1}};
  CHECK_THROWS_WITH(opt.step(), ContainsSubstring("no gradients"));
  sum(weights).backward();
  CHECK_THROWS_WITH(opt.minimize(sum(weights)), ContainsSubstring("earlier backward"));
  sum(stray).backward();
  sum(weights).backward();
  CHECK_THROWS_WITH(opt.step(), ContainsSubstring("belongs to no optimizer"));
  CHECK(weights.item() == 1);
  CHECK(opt.steps() == 0);
}

TEST_CASE("two threads train their own parameters through a shared one", "[threads]") {
  Weights shared(Vector{2});
  const optim::Optimizer owner{shared, optim::Sgd{}};
  const auto train = [&](float& result) {
    Weights own(Vector{0});
    optim::Optimizer opt{own, optim::Sgd{.lr = 1}};
    for (int step = 0; step < 200; ++step) opt.minimize(sum(own * shared));
    result = own.item();
  };
  std::array<float, 2> results{};
  std::thread other([&] { train(results[0]); });
  train(results[1]);
  other.join();
  CHECK(results == std::array<float, 2>{-400, -400});
}

}  // namespace sampan::test
