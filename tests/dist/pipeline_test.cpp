#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <limits>
#include <memory>
#include <sampan/data/batch_sampler.hpp>
#include <sampan/data/loader.hpp>
#include <sampan/data/tensor_dataset.hpp>
#include <sampan/dist/pipeline.hpp>
#include <sampan/nn/dropout.hpp>
#include <sampan/nn/modes.hpp>
#include <sampan/nn/norm.hpp>
#include <sampan/nn/recompute.hpp>
#include <string>
#include <thread>
#include <vector>

#include "support/backward_hook.hpp"
#include "support/catch.hpp"
#include "support/job_cases.hpp"
#include "support/pipeline_cases.hpp"

namespace sampan::test {
namespace {

constexpr optim::Sgd pipeline_sgd{.lr = 0.1};

struct PipelineThreads {
  explicit PipelineThreads(int threads) { set_num_threads(threads); }
  ~PipelineThreads() { set_num_threads(previous); }
  int previous = num_threads();
};

/// A layer, and then whatever a test wants done with its result.
struct HookedStage {
  BackStage layer;
  std::function<StageRows(const StageRows&)> hook = [](const StageRows& x) { return x; };
  SAMPAN_MEMBERS(layer)

  StageRows operator()(const StageRows& x) const { return hook(tanh(layer(x))); }
};

using HookedNet = nn::Sequential<HookedStage, HookedStage, HookedStage>;

data::Batch<StageRows> hooked_batch(Index size) {
  data::Selection samples;
  samples.indices.resize(static_cast<std::size_t>(size));
  return {samples, StageRows::randn({size, 4})};
}

constexpr auto hooked_loss = [](const auto& model, const auto& share) {
  return mean_loss(model(share.template get<0>()));
};

/// The largest difference between a pipeline's weights and the plain model's, after a step on each batch.
double pipeline_error(StagedNet& staged, StagedNet& plain, const dist::PipelineOptions& options,
                      const std::vector<StageBatch>& batches) {
  dist::Pipeline pipeline{staged, options};
  optim::Optimizer opt{pipeline, pipeline_sgd};
  optim::Optimizer plain_opt{plain, pipeline_sgd};
  for (const StageBatch& batch : batches) {
    opt.minimize(pipeline, batch, stage_loss);
    plain_opt.minimize(plain, batch, stage_loss);
  }
  return largest_difference(stage_weights(staged), stage_weights(plain));
}

}  // namespace

TEST_CASE("a pipeline equals the plain model for any batch, micro-batches and threads", "[threads]") {
  for (Index trial = 0; trial < 60; ++trial) {
    auto draw = [trial, drawn = 0](int limit) mutable {
      return static_cast<int>(detail::random_word({.seed = 7}, trial, drawn++) % static_cast<unsigned>(limit));
    };
    const PipelineThreads threads(1 + draw(5));
    const dist::PipelineOptions options{1 + draw(9), both_schedules.begin()[draw(2)]};
    const int size = draw(14);
    const int fillers = trial % 2 * draw(size + 1);
    CAPTURE(trial, options.micro_batches, size, fillers);
    StagedNet staged;
    StagedNet plain = staged;
    REQUIRE(pipeline_error(staged, plain, options, {stage_batch(20 * trial, size, fillers)}) < 1e-14);
  }
}

TEST_CASE("a pipeline is its model to everything but a step") {
  StagedNet net;
  const dist::Pipeline pipeline{net, {.micro_batches = 2}};
  std::vector<std::string> names;
  for_each_parameter(pipeline, [&](const std::string& name, const auto& /*parameter*/) { names.push_back(name); });
  CHECK(names == std::vector<std::string>{"0.table.weight", "1.layer.weight", "1.layer.bias", "2.weight", "2.bias"});
  const StageIds ids{1, 8, 3};
  CHECK(pipeline(ids).to_vector() == net(ids).to_vector());
  CHECK_THROWS_WITH((dist::Pipeline{net, {.micro_batches = 0}}), ContainsSubstring("1 or more, but is 0"));
}

TEST_CASE("a pipeline's stages can be frozen, or share weights", "[threads]") {
  StagedNet staged;
  StagedNet plain = staged;
  const bool ties = GENERATE(false, true);
  for (StagedNet* net : {&staged, &plain}) {
    if (ties) {
      net->layer<2>().weight.tie_to(net->layer<1>().layer.weight);
    } else {
      nn::freeze(net->layer<0>());
      nn::freeze(net->layer<1>());
    }
  }
  CHECK(pipeline_error(staged, plain, {.micro_batches = 3}, {stage_batch(0, 11), stage_batch(11, 7)}) < 1e-14);
  nn::freeze(staged);
  CHECK_THROWS_WITH(pipeline_error(staged, plain, {}, {stage_batch(0, 11)}), ContainsSubstring("none of its param"));
}

TEST_CASE("a pipeline with the loader's rule equals accumulation without one", "[threads]") {
  const StageBatch all = stage_batch(0, 17);
  const data::TensorDataset dataset(all.get<0>(), all.get<1>());
  const auto loader_for = [&](const data::Batching& batching) {
    return data::DataLoader{dataset, data::BatchSampler{data::InOrder{dataset.size()}, batching}};
  };
  StagedNet plain;
  dist::Pipeline pipeline{StagedNet(plain), {.micro_batches = 3}};
  optim::Optimizer opt{pipeline, pipeline_sgd};
  Index fillers = 0;
  for (const auto& batch : loader_for({.micro_batch = 2, .accumulation_steps = 3, .pipeline_stages = 3})) {
    fillers += batch.fillers();
    opt.minimize(pipeline, batch, stage_loss);
  }
  optim::Optimizer merging{plain, optim::GradientMerge{.steps = 3}, pipeline_sgd};
  for (const auto& batch : loader_for({.micro_batch = 2, .accumulation_steps = 3})) {
    merging.minimize(plain, batch, stage_loss);
  }
  CHECK(fillers == 1);
  CHECK(largest_difference(stage_weights(pipeline), stage_weights(plain)) < 1e-14);
}

TEST_CASE("a stage holds the activations of as many micro-batches as its schedule says", "[threads]") {
  for (const dist::PipelineSchedule schedule : both_schedules) {
    for (const Index count : {2, 7}) {
      std::vector<std::vector<std::weak_ptr<const detail::Storage>>> inner(3);
      std::vector<Index> most(3);
      const auto counting = [&](std::size_t stage) {
        return HookedStage{{}, [&inner, &most, stage](const StageRows& x) {
                             inner[stage].push_back(detail::value_of(x).array.weak_storage());
                             std::erase_if(inner[stage], [](const auto& storage) { return storage.expired(); });
                             most[stage] = std::max<Index>(most[stage], std::ssize(inner[stage]));
                             return tanh(x);
                           }};
      };
      dist::Pipeline pipeline{HookedNet{counting(0), counting(1), counting(2)}, {count, schedule}};
      optim::Optimizer{pipeline, pipeline_sgd}.minimize(pipeline, hooked_batch(14), hooked_loss);
      const bool holds_all = schedule == dist::PipelineSchedule::forward_then_backward;
      for (Index stage = 0; stage < 3; ++stage) CHECK(most[stage] == (holds_all ? count : std::min(3 - stage, count)));
    }
  }
}

TEST_CASE("a pipeline's stages run at the same time", "[threads]") {
  const PipelineThreads threads(GENERATE(2, 4));
  std::atomic<int> first_calls = 0;
  std::atomic<bool> second_has_begun = false;
  const auto await = [](const std::function<bool()>& condition) {
    for (int i = 0; i < 60'000 && !condition(); ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (!condition()) throw Error("the other stage has not run");
  };
  dist::Pipeline pipeline{HookedNet{}, {.micro_batches = 2}};
  pipeline->layer<0>().hook = [&](const StageRows& x) {
    if (++first_calls == 2) await([&] { return second_has_begun.load(); });
    return x;
  };
  pipeline->layer<1>().hook = [&](const StageRows& x) {
    second_has_begun = true;
    await([&] { return first_calls == 2; });
    return x;
  };
  CHECK_NOTHROW(optim::Optimizer{pipeline, pipeline_sgd}.minimize(pipeline, hooked_batch(4), hooked_loss));
}

TEST_CASE("a pipeline's dropout and batch norm depend on neither schedule, threads nor Recompute", "[threads]") {
  using Stage = nn::Sequential<BackStage, nn::BatchNorm<4, Cpu, double>, nn::Dropout>;
  const auto train = [](auto net, dist::PipelineSchedule schedule, int thread_count, std::uint64_t seed) {
    const PipelineThreads threads(thread_count);
    manual_seed(3);
    const auto batch = hooked_batch(7);
    manual_seed(seed);
    dist::Pipeline pipeline{net, {.micro_batches = 5, .schedule = schedule}};
    optim::Optimizer opt{pipeline, pipeline_sgd};
    for (int step = 0; step < 2; ++step) opt.minimize(pipeline, batch, hooked_loss);
    // Seven samples make three micro-batches, so that none has a single row.
    for_each_buffer(net, [](const std::string& name, const auto& buffer) {
      if (name.ends_with("tracked")) CHECK(buffer.to_vector()[0] == 6);
    });
    nn::eval(pipeline);
    return pipeline(batch.get<0>()).to_vector();
  };
  using enum dist::PipelineSchedule;
  const nn::Sequential<Stage, Stage> net;
  const std::vector<double> expected = train(net, forward_then_backward, 1, 1);
  CHECK(train(net, one_forward_one_backward, 2, 1) == expected);
  CHECK(train(net, one_forward_one_backward, 2, 2) != expected);
  const nn::Sequential recomputed{nn::Recompute{net.layer<0>()}, nn::Recompute{net.layer<1>()}};
  CHECK(train(recomputed, one_forward_one_backward, 3, 1) == expected);
}

TEST_CASE("each stage and micro-batch draws its own numbers, and the loss function the same on all", "[threads]") {
  const PipelineThreads threads(1);
  std::vector<double> by_stages;
  std::vector<double> by_loss;
  const HookedStage drawing{{}, [&](const StageRows& x) {
                              by_stages.push_back(StageRows::rand({1, 4}).at(0, 0));
                              return x;
                            }};
  dist::Pipeline pipeline{HookedNet{drawing, drawing, drawing}, {.micro_batches = 2}};
  optim::Optimizer opt{pipeline, pipeline_sgd};
  opt.minimize(pipeline, hooked_batch(2), [&](const auto& model, const auto& share) {
    by_loss.push_back(StageRows::rand({1, 4}).at(0, 0));
    return hooked_loss(model, share);
  });
  REQUIRE(by_stages.size() == 6);
  for (const double drawn : by_stages) CHECK(std::ranges::count(by_stages, drawn) == 1);
  for (const double drawn : by_loss) CHECK(std::ranges::count(by_loss, drawn) == 3);
}

TEST_CASE("an exception in a stage reaches the caller, and the step has changed nothing", "[threads]") {
  const PipelineThreads threads(GENERATE(1, 4));
  for (const bool in_backward : {false, true}) {
    for (int failing = 0; failing < 3; ++failing) {
      HookedNet net;
      HookedNet untouched = net;
      int calls = 0;
      const auto count = [&] {
        if (++calls == 3) throw std::logic_error("the third");
      };
      (failing == 0   ? net.layer<0>()
       : failing == 1 ? net.layer<1>()
                      : net.layer<2>())
          .hook = [&](const StageRows& x) {
        if (!in_backward) count();
        return in_backward ? test::with_backward_hook(x, count) : x;
      };
      dist::Pipeline pipeline{net, {.micro_batches = 4}};
      optim::Optimizer opt{pipeline, pipeline_sgd};
      const auto batch = hooked_batch(8);
      CHECK_THROWS_WITH(opt.minimize(pipeline, batch, hooked_loss), "the third");
      opt.minimize(pipeline, batch, hooked_loss);
      optim::Optimizer{untouched, pipeline_sgd}.minimize(untouched, batch, hooked_loss);
      CHECK(largest_difference(stage_weights(net), stage_weights(untouched)) < 1e-14);
    }
  }
}

TEST_CASE("a micro-batch of weight zero adds nothing, even if its loss is NaN", "[threads]") {
  HookedNet plain;
  dist::Pipeline pipeline{HookedNet(plain), {.micro_batches = 3}};
  const auto batch = hooked_batch(6);
  optim::Optimizer{plain, pipeline_sgd}.minimize(plain, batch.slice(2, 6), hooked_loss);
  optim::Optimizer{pipeline, pipeline_sgd}.minimize(pipeline, batch, [](const auto& model, const auto& share) {
    const Loss<double> loss = hooked_loss(model, share);
    return share.position(0) > 0 ? loss : Loss<double>(loss * std::numeric_limits<double>::quiet_NaN(), 0.0);
  });
  CHECK(largest_difference(stage_weights(pipeline), stage_weights(plain)) < 1e-14);
}

TEST_CASE("a pipeline refuses a loss function that it would get wrong", "[threads]") {
  dist::Pipeline pipeline{HookedNet{}, {.micro_batches = 2}};
  optim::Optimizer opt{pipeline, pipeline_sgd};
  const auto step_with = [&](int calls, bool captures) {
    opt.minimize(pipeline, hooked_batch(4), [&](const auto& model, const auto& share) {
      StageRows x = share.template get<0>();
      for (int call = 0; call < calls; ++call) x = model(x);
      return mean_loss(captures ? pipeline->layer<0>()(x) : x);
    });
  };
  CHECK_THROWS_WITH(step_with(0, false), ContainsSubstring("must call the model"));
  CHECK_THROWS_WITH(step_with(2, false), ContainsSubstring("only once"));
  CHECK_THROWS_WITH(step_with(1, true), ContainsSubstring("no member of that stage"));
  const NoGrad no_grad;
  CHECK_THROWS_WITH(step_with(1, false), ContainsSubstring("NoGrad"));
}

TEST_CASE("a pipeline takes a sum of losses only if one weight can stand for its terms", "[threads]") {
  HookedNet plain;
  dist::Pipeline pipeline{HookedNet(plain), {.micro_batches = 2}};
  const auto batch = hooked_batch(5);
  bool is_uneven = false;
  const auto loss_of = [&](const auto& model, const auto& share) {
    const StageRows y = model(share.template get<0>());
    return mean_loss(sum<1>(y)) + Loss<double>(mean(y * y), is_uneven ? 1.0 : static_cast<double>(y.size()));
  };
  optim::Optimizer opt{pipeline, pipeline_sgd};
  optim::Optimizer{plain, pipeline_sgd}.minimize(plain, batch, loss_of);
  opt.minimize(pipeline, batch, loss_of);
  is_uneven = true;
  CHECK_THROWS_WITH(opt.minimize(pipeline, batch, loss_of), ContainsSubstring("Loss(a + b, a.weight())"));
  CHECK(largest_difference(stage_weights(pipeline), stage_weights(plain)) < 1e-14);
}

TEST_CASE("a micro-batch whose loss is not finite is named, and the pipeline changes nothing", "[threads]") {
  dist::Pipeline pipeline{HookedNet{}, {.micro_batches = 3}};
  const std::vector<double> before = stage_weights(pipeline);
  optim::Optimizer opt{pipeline, pipeline_sgd};
  const auto spoilt = [](const auto& model, const auto& share) {
    return hooked_loss(model, share) + (share.position(0) == 2 ? HUGE_VAL : 0);
  };
  CHECK_THROWS_WITH(opt.minimize(pipeline, hooked_batch(6), spoilt),
                    ContainsSubstring("the loss is infinite at step 1"));
  CHECK(stage_weights(pipeline) == before);
}

TEST_CASE("ragged tensors pass between a pipeline's stages", "[threads]") {
  const auto pool = [](const auto& rows) { return sequence_pool(rows, SequencePooling::sum); };
  nn::Sequential plain{nn::Embedding<9, 4, Cpu, double>{}, pool, BackStage{}};
  dist::Pipeline pipeline{decltype(plain)(plain), {.micro_batches = 2}};
  const data::Batch batch({.indices = {0, 1, 2}}, RaggedIds<>{{1, 2, 3}, {}, {8, 1}}, StageIds{0, 1, 3});
  optim::Optimizer{plain, pipeline_sgd}.minimize(plain, batch, stage_loss);
  optim::Optimizer{pipeline, pipeline_sgd}.minimize(pipeline, batch, stage_loss);
  CHECK(largest_difference(stage_weights(pipeline), stage_weights(plain)) < 1e-14);
}

}  // namespace sampan::test
