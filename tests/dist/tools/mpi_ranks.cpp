// One rank of the jobs that mpi_test.py starts. Each rank also makes the same steps alone, on the combined batches.
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <sampan/dist/mpi.hpp>
#include <sampan/dist/replicas.hpp>
#include <sampan/dist/synchronized_batch_norm.hpp>
#include <sampan/nn/cross_entropy.hpp>
#include <sampan/nn/losses.hpp>
#include <sampan/nn/modes.hpp>
#include <sampan/nn/recompute.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/ops/slice.hpp>
#include <source_location>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "support/backward_hook.hpp"
#include "support/job_cases.hpp"

namespace {
long sums_started = 0;
long elements_summed = 0;
}  // namespace

// MPI's profiling interface lets a program stand in for any call.
// NOLINTNEXTLINE(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
int MPI_Iallreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                   MPI_Request* request) {
  ++sums_started;
  elements_summed += count;
  return PMPI_Iallreduce(from, to, count, type, op, comm, request);
}

namespace {

using namespace sampan;
using namespace std::chrono_literals;
using detail::text;
using test::job_loss;
using test::JobNet;
using Values = std::vector<double>;

void expect(bool holds, const std::string& what = "", std::source_location where = std::source_location::current()) {
  if (!holds) throw std::logic_error(text("line ", where.line(), " does not hold: ", what));
}

template <class Exception>
void expect_error(const std::function<void()>& body, const std::string& words) {
  try {
    body();
  } catch (const Exception& error) {
    return expect(std::string(error.what()).find(words) != std::string::npos, error.what());
  }
  expect(false, "no error with '" + words + "'");
}

Values values_of(const std::vector<detail::StateEntry>& entries) {
  Values values;
  for (const detail::StateEntry& entry : entries) {
    for (Index i = 0; i < entry.array.size(); ++i) {
      const DType dtype = entry.array.dtype();
      if (dtype == DType::f64) values.push_back(entry.array.data<double>()[i]);
      if (dtype == DType::f32) values.push_back(entry.array.data<float>()[i]);
      if (dtype == DType::i64) values.push_back(static_cast<double>(entry.array.data<std::int64_t>()[i]));
    }
  }
  return values;
}

Values state_of(const auto& model) { return values_of(detail::collect_state(model)); }

/// Each rank has the same bits, which are close to `expected`.
void expect_all_have(dist::Job& job, const Values& own, const Values& expected, const std::string& what,
                     double tolerance = 1e-10) {
  const std::string bytes(reinterpret_cast<const char*>(own.data()), own.size() * sizeof(double));
  for (const auto& other : job.all_gather(bytes)) expect(!other || *other == bytes, what + ": the ranks differ");
  const double difference = test::largest_difference(own, expected);
  expect(difference <= tolerance, text(what, ": off by ", difference));
}

/// The ranks start from different weights, and the one process from rank 0's.
template <class Model>
Model seeded(Index seed) {
  manual_seed(static_cast<std::uint64_t>(seed) + 1);
  return Model();
}

/// Uneven shares of an endless data set.
struct Dealer {
  void deal(const std::function<Index(Index)>& count_of) {
    first += total;
    total = 0;
    for (Index rank = 0; rank < job.size(); ++rank) {
      if (rank == job.rank()) own_first = first + total;
      total += count_of(rank);
    }
    own = count_of(job.rank());
  }
  void deal(Index step) {
    deal([&](Index rank) { return 1 + (2 * rank + step) % 4; });
  }

  const dist::Job& job;
  Index first = 0, total = 0, own_first = 0, own = 0;
};

struct Twins {
  Twins(dist::Job& job, std::string_view name)
      : net(seeded<JobNet>(job.rank())),
        optimizer(test::policy_case(name).optimizer_for(net)),
        alone_optimizer(test::policy_case(name).optimizer_for(alone)) {
    for (const auto& each : {optimizer.get(), alone_optimizer.get()}) {
      each->set_schedule([](std::int64_t step) { return 1 / (1 + 0.5 * static_cast<double>(step)); });
    }
    optimizer->attach_to(job);
  }

  void step(const Dealer& dealer) const {
    if (dealer.own > 0) optimizer->minimize(job_loss(net, dealer.own_first, dealer.own));
    alone_optimizer->minimize(job_loss(alone, dealer.first, dealer.total));
  }

  void compare(dist::Job& job, const std::string& what) const {
    job.barrier();
    expect_all_have(job, test::job_weights(net), test::job_weights(alone), what);
    expect(optimizer->steps() == alone_optimizer->steps(), what);
    expect(optimizer->loss_scale() == alone_optimizer->loss_scale(), what);
  }

  JobNet net;
  JobNet alone = seeded<JobNet>(0);
  std::unique_ptr<test::JobOptimizer> optimizer;
  std::unique_ptr<test::JobOptimizer> alone_optimizer;
};

void every_rule(dist::Job& job) {
  for (const test::PolicyCase& each : test::policy_cases()) {
    const Twins twins(job, each.name);
    Dealer dealer{job};
    const Values start = test::job_weights(twins.net);
    for (Index step = 0; step < 4; ++step) {
      dealer.deal(step);
      if (step != 2) {
        twins.step(dealer);
        continue;
      }
      twins.optimizer->backward(job_loss(twins.net, dealer.own_first, dealer.own));
      job.barrier();
      twins.optimizer->step();
      twins.alone_optimizer->minimize(job_loss(twins.alone, dealer.first, dealer.total));
    }
    twins.compare(job, each.name);
    expect(test::largest_difference(start, test::job_weights(twins.net)) > 1e-5, each.name);
  }
}

void unequal_data(dist::Job& job) {
  for (const char* name : {"lamb", "scaled", "merged"}) {
    const Twins twins(job, name);
    Dealer dealer{job};
    for (Index epoch = 0; epoch < 2; ++epoch) {
      for (Index step = 0; step < 2 * job.size() - 2; ++step) {
        dealer.deal([&](Index rank) { return step < 2 * ((rank + epoch) % job.size()) ? 2 + rank : 0; });
        twins.step(dealer);
      }
      twins.compare(job, name);
    }
  }
}

void overflow_and_empty_batches(dist::Job& job) {
  const Twins twins(job, "scaled");
  const bool is_odd_one = job.rank() == job.size() - 1;
  Dealer dealer{job};
  for (Index step = 0; step < 5; ++step) {
    dealer.deal(step);
    if (step != 1) twins.step(dealer);
    if (step != 1) continue;
    twins.optimizer->minimize(job_loss(twins.net, dealer.own_first, dealer.own) * (is_odd_one ? INFINITY : 1.0));
    twins.alone_optimizer->minimize(job_loss(twins.alone, dealer.first, dealer.total) * double{INFINITY});
  }
  twins.compare(job, "overflow");
  expect(twins.optimizer->steps() == 4);

  // Momentum moves absent rows too, so it does not matter which rows the empty batch names.
  dealer.deal([&](Index rank) { return rank == job.size() - 1 ? 0 : 3; });
  if (is_odd_one) twins.optimizer->minimize(Loss<double>(job_loss(twins.net, 0, 2) * double{NAN}, 0));
  if (dealer.total > 0) twins.step(dealer);
  twins.compare(job, "weight zero");
  twins.optimizer->minimize(Loss<double>(job_loss(twins.net, 0, 2) * double{NAN}, 0));
  twins.compare(job, "all weights zero");

  // Without a policy that skips, one rank's bad loss or gradient is an error on all, and they can go on together.
  const Twins plain(job, "adam");
  for (const bool in_gradient : {false, true}) {
    const auto loss = job_loss(plain.net, 0, 2);
    const Loss<double> bad(in_gradient ? loss * HUGE_VAL : loss + HUGE_VAL, 2);
    expect_error<NonFiniteError>([&] { plain.optimizer->minimize(is_odd_one ? bad : loss); }, "at step 1");
  }
  dealer.deal(0);
  plain.step(dealer);
  plain.compare(job, "refused steps");
}

void sparse_traffic(dist::Job& job) {
  const Twins twins(job, "sgd");
  Dealer dealer{job};
  dealer.deal(0);
  const long before = elements_summed;
  twins.step(dealer);
  const Index dense = 260 * 64 + 64 + 64 * 3 + 16;
  expect(elements_summed - before > dense && elements_summed - before <= dense + dealer.total * 64);
}

using Rows = Tensor<Shape<dyn, 4>, double>;

Rows rows_from(Index first, Index count) {
  Values values;
  for (Index i = 4 * first; i < 4 * (first + count); ++i) values.push_back(std::sin(0.7 * static_cast<double>(i * i)));
  return Rows(values, {count, 4});
}

Loss<double> loss_of(const Rows& y) { return mean_loss(sum<1>((y - 1.0) * (y - 1.0))); }

auto momentum_for(auto& model) {
  return optim::Optimizer{model, optim::Momentum{.lr = 0.05}, optim::Ema{.decay = 0.5}};
}

struct Layers {
  std::vector<nn::Linear<4, 4, Cpu, double>> wide{8};
  nn::Linear<4, 4> narrow;
  nn::Embedding<6, 4, Cpu, double> table;
  SAMPAN_MEMBERS(wide, narrow, table)

  Rows operator()(Rows x, const std::function<void()>& hook) const {
    for (const auto& layer : wide) x = test::with_backward_hook(layer(x), hook);
    return x;
  }

  /// The bits of `parts` choose what it uses; the last two use the table by rows and as a whole.
  Loss<double> branching_loss(Rows x, std::uint32_t parts) const {
    x = wide[0](x);
    if ((parts & 1U) != 0) x = wide[1](x);
    if ((parts & 2U) != 0) x = wide[2](x);
    if ((parts & 4U) != 0) x = x + cast<double>(narrow(cast<float>(x)));
    if ((parts & 8U) != 0) x = x + table(Tensor<Shape<dyn>, std::int64_t>(std::vector<std::int64_t>{parts % 6}));
    if ((parts & 48U) == 48) x = x + mean(table.weight);
    return loss_of(x);
  }
};

/// In each step the ranks use other parameters, and some sit out.
void random_branches(dist::Job& job) {
  auto net = seeded<Layers>(job.rank());
  auto alone = seeded<Layers>(0);
  auto optimizer = momentum_for(net);
  auto alone_optimizer = momentum_for(alone);
  job.attach(net, optimizer);
  // A rate at which the rounding of the float layer does not grow.
  for (auto* each : {&optimizer, &alone_optimizer}) each->set_lr(0.003);
  const detail::RandomStream stream({.seed = 11});
  for (Index step = 0; step < 90; ++step) {
    const auto parts_of = [&](Index rank) { return stream.block(step, rank).words[0] & (step / 30 == 1 ? 9U : 63U); };
    const auto count_of = [&](Index rank) { return Index{stream.block(step, rank).words[1] % 6}; };
    double weight = 0;
    auto total = Tensor<Shape<>, double>::zeros();
    for (Index rank = 0; rank < job.size(); ++rank) {
      if (count_of(rank) == 0) continue;
      const Rows x = rows_from(step + rank, count_of(rank));
      for (Layers* each : {&net, &alone}) each->wide[2].weight.set_frozen(step % 7 < 3);
      if (rank == job.rank()) optimizer.minimize(net.branching_loss(x, parts_of(rank)));
      total = total + alone.branching_loss(x, parts_of(rank)) * static_cast<double>(count_of(rank));
      weight += static_cast<double>(count_of(rank));
    }
    if (weight > 0) alone_optimizer.minimize(total / weight);
    job.barrier();
    expect_all_have(job, state_of(net), state_of(alone), text("step ", step), 1e-6);
  }
}

void overlap_and_retry(dist::Job& job) {
  auto net = seeded<Layers>(job.rank());
  auto alone = seeded<Layers>(0);
  auto optimizer = momentum_for(net);
  auto alone_optimizer = momentum_for(alone);
  job.attach(net, optimizer);
  Dealer dealer{job};
  bool has_overlapped = false;
  for (Index step = 0; step < 6 || job.sum(has_overlapped ? 0 : 1) > 0; ++step) {
    expect(step < 500, "no sum starts during backward");
    dealer.deal(step);
    if (step % 3 == 2 && job.rank() <= step / 3) {
      int calls = 0;
      const auto give_up = [&] {
        std::this_thread::sleep_for(2ms);
        if (++calls == 7) throw OutOfMemory("too large");
      };
      expect_error<OutOfMemory>([&] { optimizer.minimize(loss_of(net(rows_from(0, 9), give_up))); }, "too large");
    }
    int calls = 0;
    long before = 0;
    const auto watch = [&] {
      if (calls++ == 0) before = sums_started;
      std::this_thread::sleep_for(1ms);
      has_overlapped = has_overlapped || sums_started > before + 1;
    };
    optimizer.minimize(loss_of(net(rows_from(dealer.own_first, dealer.own), watch)));
    alone_optimizer.minimize(loss_of(alone(rows_from(dealer.first, dealer.total), [] {})));
  }
  expect_all_have(job, state_of(net), state_of(alone), "retry");
}

/// Two optimizers take turns, and the ranks that run out of data wait with averaged weights and an unused gradient.
void waiting_while_averaged(dist::Job& job) {
  using Layer = nn::Linear<4, 4, Cpu, double>;
  auto nets = seeded<std::array<Layer, 2>>(job.rank());
  auto alone = seeded<std::array<Layer, 2>>(0);
  std::array optimizers{momentum_for(nets[0]), momentum_for(nets[1])};
  std::array alone_optimizers{momentum_for(alone[0]), momentum_for(alone[1])};
  for (const std::size_t i : {0, 1}) job.attach(nets[i], optimizers[i]);
  Dealer dealer{job};
  for (Index step = 0; step < 2 * job.size(); ++step) {
    dealer.deal([&](Index rank) { return step < 2 * rank + 2 ? 2 : 0; });
    for (const std::size_t i : {0, 1}) {
      alone_optimizers[i].set_lr(0.1 / static_cast<double>(step + 1));
      alone_optimizers[i].minimize(loss_of(alone[1](alone[0](rows_from(dealer.first, dealer.total)))));
      if (dealer.own == 0) continue;
      optimizers[i].set_lr(alone_optimizers[i].lr());
      optimizers[i].minimize(loss_of(nets[1](nets[0](rows_from(dealer.own_first, dealer.own)))));
    }
  }
  optimizers[1].backward(loss_of(nets[1](rows_from(0, 2))));
  const Values gradient = nets[1].bias.grad().to_vector();
  {
    const auto scope = optimizers[0].averaged();
    const Values averaged = state_of(nets[0]);
    job.barrier();
    expect(state_of(nets[0]) == averaged);
  }
  expect(nets[1].bias.grad().to_vector() == gradient);
  expect_all_have(job, state_of(nets), state_of(alone), "live");
  const auto scope = optimizers[0].averaged();
  const auto alone_scope = alone_optimizers[0].averaged();
  expect_all_have(job, state_of(nets), state_of(alone), "averaged");
}

using Norm = nn::BatchNorm<4, Cpu, double>;

void averaged_statistics(dist::Job& job) {
  std::array<Norm, 2> net;
  Norm alone;
  net[1].running_mean.mutable_data()[0] = 0.1;
  nn::eval(net[1]);
  auto optimizer = momentum_for(net);
  job.attach(net, optimizer);
  Dealer dealer{job};
  for (Index step = 0; step < 3; ++step) {
    dealer.deal([&](Index rank) { return rank == 0 && step == 2 && job.size() > 1 ? 0 : 2 + rank; });
    net[1].running_mean.mutable_data()[0] = 0.1;
    if (dealer.own > 0) optimizer.minimize(loss_of(net[1](net[0](rows_from(dealer.own_first, dealer.own)))));
    alone(rows_from(dealer.first, dealer.total));
  }
  job.barrier();
  expect_all_have(job, net[0].running_mean.to_vector(), alone.running_mean.to_vector(), "running mean");
  expect_all_have(job, state_of(net), state_of(net), "all statistics");
  expect(net[0].num_batches_tracked.item() == 3 && net[1].running_mean.to_vector()[0] == 0.1);
}

struct Normalized {
  nn::Sequential<nn::Conv2d<1, 2, 1, Cpu, double>, nn::BatchNorm<2, Cpu, double>, nn::Relu,
                 nn::Conv2d<2, 1, 1, Cpu, double>, nn::BatchNorm<1, Cpu, double>>
      images;
  nn::Linear<4, 4, Cpu, double> hidden;
  Norm norm;
  SAMPAN_MEMBERS(images, hidden, norm)

  Rows operator()(const Rows& x) const {
    const Rows mixed = reshape<Shape<dyn, 4>>(images(reshape<Shape<dyn, 2, 2, 1>>(x)));
    return recompute([this](const Rows& input) { return norm(hidden(input)); }, mixed) * x;
  }
};

void synchronized_statistics(dist::Job& job) {
  auto net = seeded<Normalized>(job.rank());
  auto alone = seeded<Normalized>(0);
  auto optimizer = momentum_for(net);
  auto alone_optimizer = momentum_for(alone);
  job.attach(net, optimizer);
  dist::synchronize_batch_norm(net, job);
  Dealer dealer{job};
  for (Index step = 0; step < 6; ++step) {
    dealer.deal([&](Index rank) { return step > 3 && rank == 0 && job.size() > 1 ? 0 : 1 + (2 * rank + step) % 4; });
    alone_optimizer.minimize(loss_of(alone(rows_from(dealer.first, dealer.total))));
    if (dealer.own == 0) continue;
    const Loss<double> loss = loss_of(net(rows_from(dealer.own_first, dealer.own)));
    if (step % 2 == 0) optimizer.minimize(loss);
    if (step % 2 == 0) continue;
    loss.backward();
    optimizer.step();
  }
  job.barrier();
  expect_all_have(job, state_of(net), state_of(alone), "by samples", 1e-8);

  // A loss whose weight is not its samples: only the first of each rank's counts.
  for (int form = 0; form < 4; ++form) {
    dealer.deal([](Index rank) { return 2 + rank; });
    const Loss<double> loss = loss_of(slice<0>(net(rows_from(dealer.own_first, dealer.own)), 0, 1));
    if (form == 0) optimizer.minimize(loss);
    if (form == 1) optimizer.minimize(Tensor<Shape<>, double>(loss));
    if (form == 2) optimizer.backward(loss);
    if (form == 3) loss.backward();
    if (form >= 2) optimizer.step();
    const Rows all = alone(rows_from(dealer.first, dealer.total));
    auto total = Tensor<Shape<>, double>::zeros();
    for (Index rank = 0, row = 0; rank < job.size(); row += 2 + rank++) {
      total = total + loss_of(slice<0>(all, row, row + 1));
    }
    alone_optimizer.minimize(total / static_cast<double>(job.size()));
    expect_all_have(job, state_of(net), state_of(alone), text("by weights, in form ", form), 1e-8);
  }
}

/// Rank 0 is a step short, and so changes its settings while the others still step. Their schedules are their own.
void settings_of_the_leader(dist::Job& job) {
  using Layer = nn::Linear<4, 4, Cpu, double>;
  auto net = seeded<Layer>(job.rank());
  auto alone = seeded<Layer>(0);
  auto optimizer = momentum_for(net);
  auto alone_optimizer = momentum_for(alone);
  const auto factor = [](Index rank, Index step) { return 1 / static_cast<double>(1 + rank + step); };
  const Index last_leader = std::min<Index>(1, job.size() - 1);
  optimizer.set_schedule([&](Index step) { return factor(job.rank(), step); });
  alone_optimizer.set_schedule([&](Index step) { return factor(step % 2 == 0 ? 0 : last_leader, step); });
  job.attach(net, optimizer);
  Dealer dealer{job};
  for (const double lr : {0.01, 0.1, 0.001}) {
    for (Index step = 0; step < 2; ++step) {
      dealer.deal([&](Index rank) { return step == 0 || rank >= last_leader ? 2 : 0; });
      if (dealer.own > 0) optimizer.minimize(loss_of(net(rows_from(dealer.own_first, dealer.own))));
      alone_optimizer.minimize(loss_of(alone(rows_from(dealer.first, dealer.total))));
    }
    for (auto* each : {&optimizer, &alone_optimizer}) {
      each->set_lr(lr);
      each->set_group("bias", {.lr_factor = 20 * lr});
    }
    job.barrier();
    expect_all_have(job, state_of(net), state_of(alone), text("before the rate ", lr));
  }
}

/// The scale is a power of two, so the unscaled gradient keeps its bits.
void gradient_held_while_the_scale_grows(dist::Job& job) {
  if (job.size() == 1) return;
  const Twins twins(job, "scaled");
  const auto unscaled = [&] { return twins.net.out.bias.grad().to_vector().at(0) / twins.optimizer->loss_scale(); };
  const double first_scale = twins.optimizer->loss_scale();
  if (job.rank() == 0) twins.optimizer->backward(job_loss(twins.net, 50, 3));
  const double before = job.rank() == 0 ? unscaled() : 0;
  for (Index step = 0; step < 2 && job.rank() > 0; ++step) twins.optimizer->minimize(job_loss(twins.net, step, 2));
  job.barrier();
  expect(twins.optimizer->loss_scale() > first_scale && (job.rank() > 0 || unscaled() == before));
}

void replicas_in_ranks(dist::Job& job) {
  using Layer = nn::Linear<4, 4, Cpu, double>;
  dist::Replicas net{seeded<Layer>(job.rank()), 2};
  auto alone = seeded<Layer>(0);
  auto optimizer = momentum_for(net);
  auto alone_optimizer = momentum_for(alone);
  job.attach(net, optimizer);
  Dealer dealer{job};
  for (Index step = 0; step < 3; ++step) {
    dealer.deal(step);
    const data::Selection samples{.indices = std::vector<Index>(static_cast<std::size_t>(dealer.own))};
    optimizer.minimize(net, data::Batch<Rows>(samples, rows_from(dealer.own_first, dealer.own)),
                       [](const Layer& model, const auto& batch) { return loss_of(model(batch.template get<0>())); });
    alone_optimizer.minimize(loss_of(alone(rows_from(dealer.first, dealer.total))));
  }
  expect_all_have(job, state_of(*net), state_of(alone), "replicas");
}

void refusals(dist::Job& job) {
  if (job.size() == 1) return;
  const bool is_odd_one = job.rank() == 1;
  nn::Linear<dyn, 4, Cpu, double> layer(is_odd_one ? 5 : 4, 4);
  auto optimizer = momentum_for(layer);
  expect_error<JobError>([&] { job.attach(layer, optimizer); }, "rank 1 has the parameter 'weight' of double [");
  JobNet net;
  const auto other = test::policy_case(is_odd_one ? "adam" : "sgd").optimizer_for(net);
  expect_error<JobError>([&] { other->attach_to(job); }, "rank 1 has the policy adam(");
  const auto resumed = test::policy_case("sgd").optimizer_for(net);
  if (is_odd_one) resumed->minimize(job_loss(net, 0, 1));
  expect_error<JobError>([&] { resumed->attach_to(job); }, "rank 1 has made 1 steps");
}

void gathers(dist::Job& job) {
  for (const std::size_t length : {0, 1, 251, 252, 504, 505, 70000}) {
    const auto bytes_of = [&](std::size_t rank) {
      std::string bytes(length * rank, '\0');
      std::iota(bytes.begin(), bytes.end(), static_cast<char>(rank));
      return bytes;
    };
    const dist::Job::Gathered all = job.all_gather(bytes_of(static_cast<std::size_t>(job.rank())));
    expect(std::ssize(all) == job.size());
    for (std::size_t rank = 0; rank < all.size(); ++rank) expect(all[rank] == bytes_of(rank));
  }
}

void finishing_early(dist::Job& job) {
  const Twins twins(job, "adam");
  Dealer dealer{job};
  for (Index step = 0; step < job.size(); ++step) {
    dealer.deal([&](Index rank) { return step <= rank ? 2 : 0; });
    twins.step(dealer);
    if (dealer.own == 0) continue;
    const dist::Job::Gathered all = job.all_gather("here");
    for (Index rank = 0; rank < job.size(); ++rank) expect(all[rank].has_value() == (step <= rank));
  }
  job.finish();
  expect(test::largest_difference(test::job_weights(twins.net), test::job_weights(twins.alone)) < 1e-10);
  expect_error<JobError>([&] { twins.optimizer->minimize(job_loss(twins.net, 0, 1)); }, "has called finish");
}

void equalities() {
  dist::MpiJob job({.bucket_bytes = 200});
  for (const auto check :
       {gathers, every_rule, unequal_data, overflow_and_empty_batches, sparse_traffic, random_branches,
        overlap_and_retry, waiting_while_averaged, averaged_statistics, refusals, replicas_in_ranks,
        synchronized_statistics, settings_of_the_leader, gradient_held_while_the_scale_grows, finishing_early}) {
    check(job);
  }
}

/// The program has MPI to itself, without threads, and `finish` sits the last steps out.
void own_communicators() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  for (int round = 0; round < 2; ++round) {
    dist::MpiJob job(half);
    expect(job.rank() == rank / 2 && job.sum(rank) == (rank % 2 == 0 ? 2 : 4));
    const Twins twins(job, "adam");
    for (Index step = 0; step < 2 * job.rank(); ++step) twins.optimizer->minimize(job_loss(twins.net, step, 2));
    job.finish();
  }
  MPI_Comm_free(&half);
  MPI_Finalize();
}

/// Trains until the test, or rank 1 itself, ends it.
void trouble(const std::string& kind) {
  if (kind == "absent" && dist::ranks_from_environment().rank == 1) {
    MPI_Init(nullptr, nullptr);
    std::this_thread::sleep_for(60s);
  }
  dist::MpiJob job;
  Twins twins(job, "sgd");
  const Twins others(job, "sgd");
  for (Index step = 0; step < 100000; ++step) {
    const bool is_struck = step == 3 && job.rank() == 1;
    if (is_struck && kind == "throw") throw std::runtime_error("the data is bad");
    if (is_struck && kind == "leave") return;
    if (step == 3 && kind == "all_leave") return;
    if (step == 1 && kind == "write") twins.net.out.bias.fill(0.25);
    if (is_struck && kind == "write") twins.net.out.bias.fill(0.5);
    if (step == 3 && kind == "write") std::puts("alike is taken");
    if (step == 4 && kind == "write") return job.finish();
    if (is_struck && kind == "slow") std::this_thread::sleep_for(2 * dist::deadline_from_environment());
    if (is_struck && kind == "disorder") others.optimizer->minimize(job_loss(others.net, step, 2));
    if (is_struck && kind == "endless") std::printf("rank 1 is process %d\n", getpid());
    std::fflush(stdout);
    if (kind == "terms")
      twins.optimizer->minimize(job_loss(twins.net, 0, 2) + job_loss(twins.net, 2, is_struck ? 3 : 1));
    twins.optimizer->minimize(job_loss(twins.net, step, 2));
    if (step == 5 && kind == "slow") return job.finish();
  }
}

}  // namespace

/// Stands for an MPI that grants no more than MPI_TEST_LEVEL, by way of MPI's profiling interface.
// NOLINTNEXTLINE(readability-identifier-naming): MPI's name.
extern "C" int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  if (const char* const most = std::getenv("MPI_TEST_LEVEL")) {
    required = std::string(most) == "funneled" ? MPI_THREAD_FUNNELED : MPI_THREAD_SERIALIZED;
  }
  return PMPI_Init_thread(argc, argv, required, provided);
}

int main(int argc, char** argv) {
  try {
    set_num_threads(1);
    const std::string name = argc > 1 ? argv[1] : "";
    if (name == "equalities") {
      equalities();
    } else if (name == "own_communicators") {
      own_communicators();
    } else if (name == "join") {
      dist::MpiJob().finish();
    } else {
      trouble(name);
    }
    std::puts("passed");
    return 0;
  } catch (const std::exception& error) {
    std::printf("error: %s\n", error.what());
    return 1;
  }
}
