// Here, and not in a folder of its own, so that it also runs on GPUs.
#include <cstdlib>
#include <memory>
#include <sampan/dist/replicas.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/system.hpp"
#include "support/tensors.hpp"

using namespace sampan;
using test::Device;

namespace {

/// With a sparse gradient, a tie, a frozen parameter and a member that is no tensor.
struct Tagger {
  nn::EmbeddingBag<9, 4, Device> bag{SequencePooling::sum};
  nn::Linear<4, 4, Device> first;
  nn::Linear<4, 4, Device> second;
  float temperature = 1;
  SAMPAN_MEMBERS(bag, first, second)

  Tagger() {
    second.weight.tie_to(first.weight);
    second.bias.set_frozen(true);
  }
  auto operator()(const RaggedIds<Device>& ids) const { return second(tanh(first(bag(ids)))) / temperature; }
};

/// Backward runs the inner function again, on the model and the samples that it refers to.
const auto tagging_loss = [](auto& model, auto& batch) {
  return cross_entropy(recompute([&] { return model(batch.template get<0>()); }), batch.template get<1>());
};

/// `count` devices, over as many GPUs as there are.
std::vector<Device> replica_devices(int count) {
  std::vector<Device> devices;
  devices.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) {
#if defined(SAMPAN_TEST_CUDA)
    devices.emplace_back(gpu::diagnose(1) ? i % 2 : 0);
#else
    devices.emplace_back();
#endif
  }
  return devices;
}

/// The loss of each step, and then the weights. With no replicas, it trains the plain model.
std::vector<float> tagger_run(int replicas, data::LastBatch last) {
  // Some labels are ignored, so shares of one size differ in weight, and one has none.
  std::vector<std::pair<std::vector<Index>, Index>> samples;
  for (Index i = 0; i < 23; ++i) samples.emplace_back(std::vector<Index>(i % 4, i % 9), i % 3 == 0 ? -100 : i % 4);
  manual_seed(3);
  Tagger net;
  optim::Optimizer opt{net, optim::LossScaler{.initial_scale = 64}, optim::GradientMerge{.steps = 2},
                       optim::Sgd{.lr = 0.5}};
  data::DataLoader loader{samples, data::BatchSampler{data::Shuffle{23}, 7, last}, {.workers = 1}, Device{}};
  dist::Replicas shared{net, replica_devices(std::max(replicas, 1))};
  std::vector<float> found;
  for (; loader.epoch() < 2; net.temperature = 2) {
    for (const auto& batch : loader) {
      const auto loss =
          replicas > 0 ? opt.minimize(shared, batch, tagging_loss) : opt.minimize(net, batch, tagging_loss);
      found.insert(found.end(), {loss.item(), loss.weight().item()});
    }
  }
  for_each_parameter(shared, [&](const std::string& /*name*/, const auto& parameter) {
    for (const float value : parameter.to_vector()) found.push_back(value);
  });
  return found;
}

auto column_batch(const test::Floats& values) {
  return data::Batch(data::InOrder{values.size()}.order({}), Tensor<Shape<dyn, 1>, float, Device>(values));
}

}  // namespace

TEST_CASE("replicas make the steps of one, also with fewer samples than replicas and with fillers", "[threads]") {
  const test::Vector alone(tagger_run(0, data::LastBatch::normal));
  CHECK(tagger_run(1, data::LastBatch::normal) == alone.to_vector());
  CHECK(tagger_run(0, data::LastBatch::fill) == alone.to_vector());
  for (const int replicas : {2, 3, 8}) {
    CAPTURE(replicas);
    const std::vector<float> shared = tagger_run(replicas, data::LastBatch::normal);
    CHECK(test::largest_difference(test::Vector(shared), alone) < 2e-6);
    CHECK(tagger_run(replicas, data::LastBatch::fill) == shared);
  }
}

TEST_CASE("replicas average batch-norm statistics, follow the mode, and draw masks of their own", "[threads]") {
  dist::Replicas net{nn::Sequential{nn::BatchNorm<1, Device>({.momentum = 1}), nn::Dropout{0.5}}, replica_devices(2)};
  optim::Optimizer opt{net, optim::Sgd{.lr = 0}};
  const auto mean_output = [](const auto& model, const auto& batch) {
    return mean_loss(model(batch.template get<0>()));
  };
  opt.minimize(net, column_batch({1, 2, 3, 10, 20}), mean_output);
  const auto state = [&](std::size_t place) { return detail::collect_state(net)[place]; };
  CHECK(state(2).name == "0.running_mean");
  CHECK(detail::read_element<float>(state(2).array, 0) == Approx(7.2));
  CHECK(detail::read_element<Index>(state(4).array, 0) == 1);
  // Three samples stay together, since a share of one row has no statistics.
  opt.minimize(net, column_batch({1, 2, 6}), mean_output);
  CHECK(detail::read_element<float>(state(2).array, 0) == Approx(3));
  const nn::BatchNorm<1, Device> captured;
  CHECK_THROWS_WITH(opt.minimize(net, column_batch({1, 2, 3, 4}),
                                 [&](const auto& model, const auto& share) {
                                   return mean_loss(captured(model(share.template get<0>())));
                                 }),
                    ContainsSubstring("put a captured module in eval mode"));
  nn::eval(*net);
  const auto batch = column_batch({1, 2, 3, 4});
  CHECK(opt.minimize(net, batch, mean_output).item() == Approx(mean(net(batch.get<0>())).item()));

  std::vector<test::Floats> masks(2);
  opt.minimize(net, batch, [&](const auto& model, const auto& share) {
    masks[share.position(0) / 2] = dropout(test::Vector::ones({64}), 0.5).to_vector();
    return mean_output(model, share);
  });
  CHECK(masks[0] != masks[1]);
}

TEST_CASE("replicas that would be misfed are refused, and a failed step changes nothing", "[threads]") {
  nn::Linear<1, 1, Device> line;
  dist::Replicas net{line, replica_devices(2)};
  optim::Optimizer opt{net, optim::Sgd{.lr = 1}};
  const float before = line.bias.item();
  const auto batch = column_batch({1, 2});
  CHECK_THROWS_WITH(opt.minimize(net, batch, [&](const auto&, const auto&) { return mean_loss(line(batch.get<0>())); }),
                    ContainsSubstring("use the model that it is given"));
  CHECK_THROWS_WITH(opt.minimize(net, batch,
                                 [](const auto& model, const auto& share) {
                                   if (share.position(0) == 1) throw ValueError("bad sample");
                                   return mean_loss(model(share.template get<0>()));
                                 }),
                    Equals("bad sample"));
  CHECK((line.bias.item() == before && !line.bias.has_grad() && opt.steps() == 0));
  CHECK_THROWS_WITH(dist::Replicas(line, 0), ContainsSubstring("1 to 1024, but not 0"));
  CHECK_THROWS_WITH(dist::Replicas(std::make_shared<decltype(line)>(), 2),
                    ContainsSubstring("still points at 'weight'"));
}

TEST_CASE("CPU_NUM is a whole number") {
  test::set_variable("CPU_NUM", " 3\r");
  CHECK(dist::replicas_from_environment() == 3);
  for (const char* bad : {"0", "-2", "two", "2.5", "99999999999999999999"}) {
    test::set_variable("CPU_NUM", bad);
    CHECK_THROWS_WITH(dist::replicas_from_environment(), ContainsSubstring("CPU_NUM must be a whole number"));
  }
  test::set_variable("CPU_NUM", "");
  CHECK(dist::replicas_from_environment() == 1);
}
