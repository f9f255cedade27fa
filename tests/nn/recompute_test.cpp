#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <sampan/debug/nan_check.hpp>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

using RecomputedImages = Tensor<Shape<dyn, 4, 4, 2>, float, Device>;
using RecomputedBlock = nn::Sequential<nn::Conv2d<2, 2, Window{.size = 3, .padding = 1}, Device>,
                                       nn::BatchNorm<2, Device>, nn::Relu, nn::Dropout, nn::BatchNorm<2, Device>>;
using RecomputedLinear = nn::Linear<dyn, dyn, Device>;
using MatrixFunction = std::function<Matrix(const Matrix&)>;

/// The bits of every parameter and buffer, by name, and the random state.
template <class M>
auto everything_in(const M& module) {
  std::vector<std::pair<std::string, std::string>> found;
  for (const detail::StateEntry& entry : detail::collect_state(module)) {
    const detail::Array host = entry.array.copied_to(Cpu::memory());
    found.emplace_back(entry.name, std::string(host.data<char>(), host.bytes()));
  }
  return std::pair(found, random_state());
}

template <class Block>
auto train_two_blocks() {
  manual_seed(3);
  std::vector<Block> blocks(2);
  optim::Optimizer opt{blocks, optim::Sgd{.lr = 0.1}};
  for (int step = 0; step < 4; ++step) {
    if (step == 2) nn::freeze(blocks[0]);
    if (step == 3) nn::eval(blocks);
    const RecomputedImages x = RecomputedImages::randn({3, 4, 4, 2});
    const RecomputedImages hidden = blocks[0](x);
    opt.minimize(mean(square(blocks[1](blocks[1](hidden)) + hidden)));
  }
  return everything_in(blocks);
}

/// A random program, in which any run of steps may be recomputed, also inside another. It shares two layers and uses
/// values twice, so the order in which gradients are added shows in their last bits.
struct RandomProgram {
  std::uint32_t pick(int place, std::uint32_t choices) const {
    return detail::philox(seed, static_cast<std::uint64_t>(place), 0).words[0] % choices;
  }

  Matrix run(int place, int depth, const Matrix& x) const {  // NOLINT(misc-no-recursion)
    if (depth == 0) {
      const std::uint32_t kind = pick(place, 4);
      if (kind == 0) return dropout(x, 0.25);
      return kind == 1 ? Matrix(x * tanh(x)) : Matrix(tanh(layers[kind - 2](x)) + x);
    }
    const MatrixFunction both = [this, place, depth](const Matrix& input) {
      return run(2 * place + 1, depth - 1, run(2 * place, depth - 1, input)) + input;
    };
    return recomputes && pick(place, 3) > 0 ? recompute(both, x) : both(x);
  }

  /// The output, and all the gradients after two passes through one graph.
  std::vector<Floats> results() {
    manual_seed(seed);
    layers = std::vector{RecomputedLinear(3, 3), RecomputedLinear(3, 3)};
    if (seed % 3 == 0) nn::freeze(layers[0]);
    const Matrix x = Matrix::randn({2, 3}).set_requires_grad();
    const Matrix y = run(1, 4, seed % 2 == 0 ? x : x.detach());
    const auto loss = sum(square(layers[1](y)));
    loss.backward({.keep_graph = true});
    loss.backward();
    std::vector<Floats> found{y.to_vector(), x.grad().to_vector(), Vector::rand({1}).to_vector()};
    for_each_parameter(layers, [&](const std::string& /*name*/, const auto& parameter) {
      found.push_back(parameter.grad().to_vector());
    });
    return found;
  }

  std::uint64_t seed;
  bool recomputes;
  std::vector<RecomputedLinear> layers{};
};

std::size_t bytes_held_by(const std::function<Matrix()>& forward) {
  const std::size_t before = memory_usage<Device>().in_use;
  const Matrix y = forward();
  const std::size_t held = memory_usage<Device>().in_use - before;
  sum(y).backward();
  return held;
}

}  // namespace

TEST_CASE("wrapping in Recompute changes no name, weight, statistic or random number") {
  // Compared apart from CHECK, which would print the bytes.
  const bool same = train_two_blocks<nn::Recompute<RecomputedBlock>>() == train_two_blocks<RecomputedBlock>();
  CHECK(same);

  const nn::Recompute<RecomputedBlock> block;
  sum(square(block(RecomputedImages::randn({3, 4, 4, 2})))).backward();
  CHECK(block->layer<1>().num_batches_tracked.item() == 1);
  CHECK(block->layer<4>().num_batches_tracked.item() == 1);
  CHECK(nn::summary(block) == nn::summary(*block));
}

TEST_CASE("recomputing any nested parts of a random program changes no bit of its gradients") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(seed);
    CHECK(RandomProgram{seed, true}.results() == RandomProgram{seed, false}.results());
  }
}

TEST_CASE("recompute holds only its inputs, and inside another not even those") {
  const Matrix x = Matrix::randn({32, 32}).set_requires_grad();
  const MatrixFunction four = [](const Matrix& input) { return tanh(tanh(tanh(tanh(input)))); };
  const MatrixFunction eight = [&](const Matrix& input) { return recompute(four, recompute(four, input)); };
  constexpr std::size_t one = sizeof(float) * 32 * 32;
  CHECK(bytes_held_by([&] { return four(four(x)); }) >= 8 * one);
  CHECK(bytes_held_by([&] { return eight(x); }) == 2 * one);
  CHECK(bytes_held_by([&] { return recompute(eight, x); }) == one);

  const auto loss = sum(recompute(eight, x));
  const std::size_t before = memory_usage<Device>().in_use;
  loss.backward({.keep_graph = true});
  CHECK(memory_usage<Device>().in_use == before);
}

TEST_CASE("recompute runs its function again once, and only if backward needs it") {
  const Matrix x = Matrix{{1, 2}}.set_requires_grad();
  std::vector<bool> calls;
  const MatrixFunction cube = [&](const Matrix& input) {
    calls.push_back(recomputing());
    return input * input * input;
  };
  {
    const NoGrad no_grad;
    CHECK_FALSE(recompute(cube, x).requires_grad());
  }
  CHECK_FALSE(recompute(cube, x.detach()).requires_grad());
  sum(recompute(cube, x)).backward();
  CHECK(calls == std::vector{false, false, false, true});
  CHECK(x.grad().to_vector() == Floats{3, 12});
  CHECK_FALSE(recomputing());
}

TEST_CASE("recompute takes integers, returns tuples and keeps a table's gradient sparse") {
  const nn::Embedding<50, 2, Device> table;
  const Tensor<Shape<dyn>, std::int64_t, Device> ids{7, 3, 7};
  const Matrix scale = Matrix{{2, 3}}.set_requires_grad();
  const auto [scaled, rows] = recompute(
      [&](const auto& which, const Matrix& factors) {
        const Matrix picked = table(which);
        return std::tuple(Matrix(picked * factors), picked);
      },
      ids, scale);
  sum(scaled + rows).backward();
  CHECK_FALSE(detail::value_of(table.weight).leaf()->gradient.defined());
  CHECK(table.weight.grad().at(7, 1) == 8);
  CHECK(table.weight.grad().at(3, 0) == 3);
  CHECK(scale.grad().at(0, 1) == Approx(2 * table.weight.at(7, 1) + table.weight.at(3, 1)));
}

TEST_CASE("minimize sees the parameters inside recompute, and moves only its own") {
  RecomputedLinear own(2, 2);
  RecomputedLinear other(2, 2);
  optim::Optimizer opt{own, optim::Sgd{.lr = 0.1}};
  const MatrixFunction both = [&](const Matrix& input) { return recompute(other, recompute(own, input)); };
  const auto loss = [&] { return sum(recompute(both, Matrix{{1, 2}})); };
  CHECK_THROWS_WITH(opt.minimize(loss()), ContainsSubstring("belongs to no optimizer"));

  const optim::Optimizer second{other, optim::Sgd{}};
  const float before = loss().item();
  opt.minimize(loss());
  CHECK(loss().item() < before);
  CHECK_FALSE(other.weight.has_grad());
}

TEST_CASE("a change between the forward pass and its recomputation is an error") {
  RecomputedBlock block;
  RecomputedImages x = RecomputedImages::randn({3, 4, 4, 2});
  const auto fails_after = [&](const std::function<void()>& change, const char* message) {
    const auto loss = sum(square(recompute(block, x)));
    change();
    CHECK_THROWS_WITH(loss.backward(), ContainsSubstring(message));
    CHECK_FALSE(block.layer<4>().weight.has_grad());
    CHECK_FALSE(recomputing());
  };
  const char* const changed = "changed or replaced since the forward pass";
  fails_after([&] { x.assign(x + 1); }, changed);
  fails_after([&] { block.layer<0>().bias.fill(1); }, changed);
  fails_after([&] { block.layer<1>() = nn::BatchNorm<2, Device>(); }, changed);
  fails_after([&] { nn::freeze(block.layer<0>()); }, "did not repeat its forward pass");
  fails_after([&] { block.layer<0>().weight.fill(1); }, changed);
  fails_after([&] { nn::eval(block.layer<3>()); }, "differs at dropout");
  fails_after([&] { nn::eval(block.layer<4>()); }, "differs at batch_norm");
  fails_after([&] { block.layer<4>().running_mean.fill(1); }, changed);

  // Frozen and in eval mode, the first two layers are one kernel that records nothing.
  nn::freeze(block.layer<1>());
  nn::eval(block);
  fails_after([&] { block.layer<1>().running_var.fill(2); }, changed);
  fails_after([&] { nn::train(block.layer<3>()); }, "did not repeat its forward pass");
}

TEST_CASE("a recomputed function that reads a changed number is an error on the CPU") {
  const auto x = Tensor<Shape<2>>{1, 2}.set_requires_grad();
  float factor = 1;
  const auto loss = sum(recompute([&](const auto& input) { return square(input * factor); }, x));
  factor = 2;
  CHECK_THROWS_WITH(loss.backward(), ContainsSubstring("differs at its result"));
}

TEST_CASE("a recomputed function must leave out its own running state the second time") {
  const Matrix x = Matrix{{1, 2}}.set_requires_grad();
  Matrix total = Matrix::zeros({1, 2});
  bool guarded = true;
  const MatrixFunction counting = [&](const Matrix& input) {
    if (!guarded || !recomputing()) total.assign(total + input.detach());
    return square(input);
  };
  sum(recompute(counting, x)).backward();
  CHECK(total.to_vector() == Floats{1, 2});
  guarded = false;
  CHECK_THROWS_AS(sum(recompute(counting, x)).backward(), AutogradError);
  CHECK(total.to_vector() == Floats{2, 4});
}

TEST_CASE("recompute survives a function that throws, and refuses backward inside one") {
  const Matrix x = Matrix{{1, 2}}.set_requires_grad();
  bool fails = false;
  const MatrixFunction flaky = [&](const Matrix& input) {
    const Matrix y = square(input);
    return fails ? throw std::runtime_error("flaky") : y;
  };
  const Matrix y = recompute(flaky, x);
  fails = true;
  CHECK_THROWS_WITH(recompute(flaky, x), "flaky");
  CHECK_THROWS_WITH(y.backward_with(x), "flaky");
  fails = false;
  y.backward_with(x);
  CHECK(x.grad().to_vector() == Floats{2, 8});

  const MatrixFunction impatient = [](const Matrix& input) {
    sum(square(input)).backward();
    return input;
  };
  CHECK_THROWS_WITH(recompute(impatient, x), ContainsSubstring("call backward on what recompute returns"));
}

TEST_CASE("a Recompute is copied deeply, and can go away before backward") {
  auto first = std::make_unique<nn::Recompute<RecomputedLinear>>(RecomputedLinear(2, 1));
  (*first)->weight.fill(3);
  nn::Recompute copy = *first;
  copy->weight.fill(5);
  const float* const address = copy->weight.data();
  const Matrix x = Matrix{{1, 2}}.set_requires_grad();
  const auto loss = sum((*first)(x));
  copy = *first;
  CHECK(copy->weight.data() == address);
  CHECK(copy->weight.to_vector() == Floats{3, 3});

  copy = std::move(*first);
  CHECK_THROWS_WITH((*first)(x), ContainsSubstring("moved from"));
  first.reset();
  copy = nn::Recompute(RecomputedLinear(2, 1));
  loss.backward();
  CHECK(x.grad().to_vector() == Floats{3, 3});
}

#if defined(SAMPAN_TEST_CUDA)
TEST_CASE("fused layers are recomputed although a NaN check covers only one of the two passes") {
  using Block = nn::Sequential<nn::Conv2d<2, 3, 1, Device>, nn::BatchNorm<3, Device>, nn::Conv2d<3, 3, 1, Device>,
                               nn::BatchNorm<3, Device>, nn::Relu, nn::MaxPool2d<2>>;
  const auto x = Tensor<Shape<2, 4, 4, 2>, float, Device>::randn();
  for (const bool checks_forward : {false, true}) {
    const Block plain;
    const Block twin = plain;
    sum(square(plain(x))).backward();
    std::optional<NanCheck> check;
    if (checks_forward) check.emplace();
    const auto loss = sum(square(recompute(twin, x)));
    checks_forward ? check.reset() : static_cast<void>(check.emplace());
    loss.backward();
    CHECK(largest_difference(twin.layer<0>().weight.grad(), plain.layer<0>().weight.grad()) < 1e-3);
  }
}

TEST_CASE("a captured step can recompute") {
  const auto train = [](bool capture) {
    manual_seed(4);
    RecomputedBlock block;
    optim::Optimizer opt{block, optim::Sgd{.lr = 0.1}};
    const auto eager = [&](const RecomputedImages& x) {
      const auto loss = mean(square((capture ? recompute(block, x) : block(x)) + x));
      opt.minimize(loss);
      return loss;
    };
    gpu::CapturedStep step{eager};
    for (int number = 0; number < 6; ++number) {
      const RecomputedImages x = RecomputedImages::randn({3, 4, 4, 2});
      capture ? step(x) : eager(x);
    }
    CHECK(step.captured() == capture);
    return everything_in(block);
  };
  const bool same = train(true) == train(false);
  CHECK(same);
}
#endif

}  // namespace sampan::test
