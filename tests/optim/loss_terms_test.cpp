// What must come out the same however a batch is cut up: a sum of means, and what the forward pass writes.
#include <functional>
#include <sampan/dist/replicas.hpp>
#include <sampan/nn/linear.hpp>
#include <sampan/nn/losses.hpp>
#include <sampan/optim/sgd.hpp>
#include <sampan/optim/step_control.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

using TermColumn = Tensor<Shape<dyn, 1>, float, Device>;
using TermBatch = data::Batch<TermColumn, TermColumn, TermColumn>;
using TermLoss = Loss<float, Device>;

/// Inputs, and which samples each of two terms counts. The second half has none of the first term's.
TermBatch term_batch() {
  return {data::InOrder{4}.order({}), TermColumn(Floats{1, 2, 4, 8}), TermColumn(Floats{1, 1, 0, 0}),
          TermColumn(Floats{1, 0, 1, 1})};
}

struct TermNet {
  nn::Linear<1, 1, Device> line;
  mutable Buffer<Shape<>, float, Device> seen{Tensor<Shape<>, float, Device>::zeros()};
  SAMPAN_MEMBERS(line, seen)

  TermNet() {
    line.weight.fill(1);
    line.bias.fill(0);
  }
  /// Their derivatives by the weight, which are also their values, are 3 / 2, 13 / 3 and 15 / 4.
  TermLoss first(const TermBatch& batch) const { return mean_loss(line(batch.get<0>()), batch.get<1>()); }
  TermLoss second(const TermBatch& batch) const { return mean_loss(line(batch.get<0>()), batch.get<2>()); }
  TermLoss all(const TermBatch& batch) const { return mean_loss(line(batch.get<0>())); }
};

using TermFunction = std::function<TermLoss(const TermNet&, const TermBatch&)>;

}  // namespace

TEST_CASE("under replicas, each term of a sum of losses keeps its own weight", "[threads]") {
  const TermFunction loss_of = [](const TermNet& net, const TermBatch& batch) {
    const auto two = Tensor<Shape<>, float, Device>::ones() * 2;
    TermLoss total = net.first(batch);
    total += two * (1 - (net.all(batch) - 3 * net.second(batch))) / (2 * two);
    return total;
  };
  const double slope = 1.5 - (3.75 - 13) / 2;
  for (const std::size_t count : {1, 2, 3, 4}) {
    dist::Replicas net{TermNet(), std::vector<Device>(count)};
    optim::Optimizer opt{net, optim::Sgd{.lr = 1}};
    const TermLoss loss = opt.minimize(net, term_batch(), loss_of);
    CHECK(loss.item() == Approx(slope + 0.5));
    CHECK(loss.weight().item() == 2);
    CHECK(net->line.weight.item() == Approx(1 - slope));
  }
}

TEST_CASE("replicas refuse a product of losses and a write to a buffer, and change nothing", "[threads]") {
  dist::Replicas net{TermNet(), std::vector<Device>(2)};
  optim::Optimizer opt{net, optim::Sgd{.lr = 1}};
  const auto step = [&](const TermFunction& loss_of) { opt.minimize(net, term_batch(), loss_of); };
  const auto writing = [&](const std::function<void(const TermNet&)>& write) {
    step([&](const TermNet& model, const TermBatch& batch) {
      write(model);
      return model.all(batch);
    });
  };
  CHECK_THROWS_WITH(step([](const TermNet& model, const TermBatch& x) { return model.all(x) * model.all(x); }),
                    ContainsSubstring("Loss(a * b, a.weight())"));
  CHECK_THROWS_WITH(writing([](const TermNet& model) { model.seen.assign(model.seen + 2); }),
                    ContainsSubstring("writes 'seen'"));
  CHECK_THROWS_WITH(writing([](const TermNet& model) { model.seen = decltype(model.seen)(model.seen + 2); }),
                    ContainsSubstring("writes 'seen'"));
  CHECK_THROWS_WITH(writing([&](const TermNet& /*model*/) { net->seen.fill(2); }),
                    ContainsSubstring("captured buffer"));
  CHECK((net->seen.item() == 0 && net->line.weight.item() == 1 && !net->line.weight.has_grad()));
}

TEST_CASE("GradientMerge takes a sum of losses only if one weight can stand for its terms", "[threads]") {
  dist::Replicas net{TermNet(), std::vector<Device>(2)};
  optim::Optimizer opt{net, optim::GradientMerge{.steps = 2}, optim::Sgd{.lr = 1}};
  const TermFunction mixed = [](const TermNet& model, const TermBatch& x) { return model.all(x) + model.second(x); };
  const TermBatch front = term_batch().share(0, 2);
  const TermBatch back = term_batch().share(1, 2);
  opt.minimize(net, front, mixed);
  const auto refusal = ContainsSubstring("Loss(a + b, a.weight())");
  CHECK_THROWS_WITH(opt.minimize(net, back, mixed), refusal);
  CHECK_THROWS_WITH(opt.minimize(mixed(*net, back)), refusal);
  mixed(*net, back).backward();
  CHECK_THROWS_WITH(opt.step(), refusal);
  opt.clear_grad();
  // The second term has half the weight of the first, as in the open group.
  opt.minimize(net->all(term_batch()) + net->first(term_batch()));
  CHECK(net->line.weight.item() == Approx(1 - ((3.0 + 15) / 6 + (1.0 + 3) / 3)));
}

TEST_CASE("a long sum of losses is destroyed without recursion") {
  const TermNet net;
  const TermLoss term = net.all(term_batch());
  detail::LossTerms terms;
  for (int i = 0; i < 50000; ++i) terms = terms.plus({detail::value_of(term), 1, {}, {}}, {});
  CHECK(terms.scaled(2).list().back().factor == 2);
}

}  // namespace sampan::test
