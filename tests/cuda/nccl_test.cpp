#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <sampan/dist/nccl.hpp>
#include <sampan/dist/synchronized_batch_norm.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/gpu_models.hpp"
#include "support/thread_ranks.hpp"

namespace sampan::test {
namespace {

template <class On>
struct NcclNet {
  nn::Embedding<9, 4, On> table;
  nn::Linear<4, 4, On> hidden;
  nn::BatchNorm<4, On> norm;
  nn::Linear<4, 3, On> out;
  SAMPAN_MEMBERS(table, hidden, norm, out)

  explicit NcclNet(float salt) {
    for_each_parameter(*this, [&](const std::string& /*name*/, auto& parameter) {
      std::vector<float> values(static_cast<std::size_t>(parameter.size()));
      for (float& value : values) value = std::sin(salt += 1.7F);
      const detail::Array& array = detail::value_of(parameter).array;
      array.memory().upload(array.address(), values.data(), array.bytes());
    });
  }

  auto loss(Index first, Index count) const {
    std::vector<std::int64_t> ids;
    for (Index i = first; i < first + count; ++i) ids.push_back((i * i + i / 2) % 9);
    std::vector<std::int64_t> labels = ids;
    for (std::int64_t& label : labels) label %= 3;
    using Ids = Tensor<Shape<dyn>, std::int64_t, On>;
    return cross_entropy(out(norm(hidden(table(Ids(ids))))), Ids(labels));
  }

  std::vector<float> state() const {
    std::vector<float> values;
    for (const detail::StateEntry& entry : detail::collect_state(*this)) {
      if (entry.array.dtype() != DType::f32) continue;
      const detail::Array host = entry.array.copied_to(Cpu::memory());
      values.insert(values.end(), host.data<float>(), host.data<float>() + host.size());
    }
    return values;
  }
};

/// Rank r has batches of 5 + r, and rank 1 has no last one. Without `normalizes`, buckets are sent during backward.
void check_nccl_ranks(Index size, bool normalizes) {
  constexpr Index steps = 5;
  NcclNet<Cpu> alone(0);
  nn::set_training(alone, normalizes);
  optim::Optimizer alone_optimizer{alone, optim::Momentum{.lr = 0.02}};
  for (Index step = 0; step < steps; ++step) {
    alone_optimizer.minimize(alone.loss(11 * step, size == 1 || step == steps - 1 ? 5 : 11));
  }

  std::vector<std::vector<float>> states(static_cast<std::size_t>(size));
  const std::vector<std::string> errors = run_thread_ranks(size, [&](const dist::Ranks& ranks) {
    dist::NcclJob job(ranks, {.bucket_bytes = 100});
    if (Cuda{}.ordinal() != ranks.rank) throw std::logic_error("the job has not chosen its GPU");
    NcclNet<Cuda> net(static_cast<float>(ranks.rank));
    nn::set_training(net, normalizes);
    optim::Optimizer optimizer{net, optim::Momentum{.lr = 0.02}};
    job.attach(net, optimizer);
    if (normalizes) dist::synchronize_batch_norm(net, job);
    for (Index step = 0; step < steps - ranks.rank; ++step) {
      optimizer.minimize(net.loss(11 * step + 5 * ranks.rank, 5 + ranks.rank));
    }
    if (job.sum(1) != static_cast<double>(size)) throw std::logic_error("the sum is wrong");
    job.finish();
    states[static_cast<std::size_t>(ranks.rank)] = net.state();
  });
  REQUIRE(errors == std::vector<std::string>(states.size()));
  CHECK(states.front() == states.back());
  const std::vector<float> expected = alone.state();
  REQUIRE(states[0].size() == expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) CHECK(states[0][i] == Approx(expected[i]).margin(1e-4));
}

}  // namespace

TEST_CASE("one NCCL rank trains as the CPU does") {
  for (const bool normalizes : {false, true}) check_nccl_ranks(1, normalizes);
}

TEST_CASE("two NCCL ranks with unequal data equal one process") {
  if (gpu::count() < 2) SKIP_TEST("it needs two GPUs");
  for (const bool normalizes : {false, true}) check_nccl_ranks(2, normalizes);
}

TEST_CASE("bad data on one NCCL rank costs it a step, and the ranks stay equal") {
  if (gpu::count() < 2) SKIP_TEST("it needs two GPUs");
  std::vector<float> weights[2];
  int failed_steps = 0;
  const std::vector<std::string> errors = run_thread_ranks(2, [&](const dist::Ranks& ranks) {
    dist::NcclJob job(ranks);
    nn::Linear<4, 3, Cuda> net;
    optim::Optimizer optimizer{net, optim::Momentum{.lr = 0.02}};
    job.attach(net, optimizer);
    for (Index step = 0; step < 4; ++step) {
      const Tensor<Shape<1>, std::int64_t, Cuda> label{step == 2 && ranks.rank == 1 ? 7 : 1};
      try {
        // A plain scalar has no weight whose reading would report the label.
        optimizer.minimize(
            Tensor<Shape<>, float, Cuda>(cross_entropy(net(Tensor<Shape<1, 4>, float, Cuda>::ones()), label)));
      } catch (const ValueError&) {
        ++failed_steps;
      }
    }
    job.finish();
    weights[ranks.rank] = net.weight.to_vector();
  });
  REQUIRE(errors == std::vector<std::string>(2));
  CHECK(failed_steps == 1);
  CHECK(weights[0] == weights[1]);
}

TEST_CASE("an NCCL rank takes the GPU that FLAGS_selected_gpus gives it") {
  if (gpu::count() < 2) SKIP_TEST("it needs two GPUs");
  const auto gpus_under = [](const char* selected, Index ranks) {
    std::vector<int> taken(static_cast<std::size_t>(ranks), -1);
    ::setenv("FLAGS_selected_gpus", selected, 1);
    run_thread_ranks(ranks, [&](const dist::Ranks& own) {
      dist::NcclJob job(own);
      taken[static_cast<std::size_t>(own.rank)] = Cuda{}.ordinal();
      job.finish();
    });
    ::unsetenv("FLAGS_selected_gpus");
    return taken;
  };
  CHECK(gpus_under("1", 1) == std::vector{1});
  CHECK(gpus_under("1,0", 2) == std::vector{1, 0});
}

TEST_CASE("an exception on one NCCL rank ends the other's steps") {
  if (gpu::count() < 2) SKIP_TEST("it needs two GPUs");
  const std::vector<std::string> errors = run_thread_ranks(2, [](const dist::Ranks& ranks) {
    dist::NcclJob job(ranks);
    NcclNet<Cuda> net(0);
    optim::Optimizer optimizer{net, optim::Momentum{.lr = 0.02}};
    job.attach(net, optimizer);
    for (Index step = 0; step < 4; ++step) {
      if (step == 2 && ranks.rank == 1) throw std::runtime_error("the data is bad");
      optimizer.minimize(net.loss(step, 4));
    }
  });
  CHECK_THAT(errors[0], ContainsSubstring("rank 1 has failed"));
  CHECK(errors[1] == "the data is bad");
}

}  // namespace sampan::test
