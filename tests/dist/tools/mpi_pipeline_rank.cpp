// One rank of the jobs that mpi_pipeline_test.py starts: mpi_pipeline_rank SCENARIO [FOLDER].
#include <algorithm>
#include <cmath>
#include <csignal>
#include <iostream>
#include <map>
#include <sampan/dist/job_checkpoints.hpp>
#include <sampan/dist/mpi_pipeline.hpp>
#include <sampan/dist/pipeline.hpp>
#include <sampan/io/weights/weights.hpp>
#include <sampan/nn/dropout.hpp>
#include <sampan/nn/modes.hpp>
#include <sampan/nn/recompute.hpp>
#include <sampan/optim/clip.hpp>
#include <sampan/optim/sgd.hpp>
#include <sampan/optim/step_control.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/job_cases.hpp"
#include "support/pipeline_cases.hpp"

namespace {

using namespace sampan;
using namespace sampan::test;

void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("check failed: " + what);
}

bool front_overflows = false;

/// Can make its own gradient NaN, while the later stages' stay finite.
struct Front {
  FrontStage inner;
  SAMPAN_MEMBERS(inner)

  auto operator()(const StageIds& ids) const {
    auto output = inner(ids);
    if (front_overflows) std::get<1>(output) = std::get<1>(output) + sqrt(std::get<1>(output) * 0);
    return output;
  }
};

using Middle = nn::Sequential<MiddleStage, nn::Dropout>;
using Back = nn::Recompute<BackStage>;
using ThreeStages = nn::Sequential<Front, Middle, Back>;
using TwoStages = nn::Sequential<Front, nn::Sequential<Middle, Back>>;

/// The same on every rank.
template <class Net>
Net fresh_net() {
  manual_seed(1);
  Net net;
  nn::eval(net);
  return net;
}

template <class... Stages>
auto pipeline_like(const nn::Sequential<Stages...>& net, dist::MpiPipelineJob& job, dist::PipelineOptions options) {
  const auto make = [&](const Stages&... stage) { return dist::MpiPipeline{job, options, [&] { return stage; }...}; };
  return std::apply(make, net.sampan_members());
}

template <class Model>
auto optimizer_for(Model& model, std::int64_t merged) {
  return optim::Optimizer{model, optim::LossScaler{.growth_interval = 2}, optim::GradientMerge{.steps = merged},
                          optim::ClipByGlobalNorm{0.05}, optim::Momentum{.lr = 0.5}};
}

bool are_close(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return std::abs(x - y) < 1e-12; });
}

/// Also that `model` holds just the parameters whose names start with `prefix`.
template <class Model, class Plain>
void require_same_weights(const Model& model, const Plain& plain, const std::string& prefix) {
  std::map<std::string, std::vector<double>> expected;
  for_each_parameter(plain, [&](const std::string& name, const auto& parameter) {
    if (name.starts_with(prefix)) expected[name] = parameter.to_vector();
  });
  for_each_parameter(model, [&](const std::string& name, const auto& parameter) {
    require(are_close(parameter.to_vector(), expected[name]), name + " equals one process's");
    expected.erase(name);
  });
  require(expected.empty(), "the stage has all its parameters");
}

template <class Step>
bool is_refused(const Step& step) {
  try {
    step();
  } catch (const NonFiniteError&) {
    return true;
  }
  return false;
}

/// The pipelines cut each batch unevenly between them, and all but the first stop early. In step 2, only the first
/// stage overflows, and every rank must skip or refuse as one process does. In step 4 the last pipeline has no sample.
template <class Model, class Opt, class Plain>
void train_beside_one_process(Model& model, Opt& opt, Plain& plain, Opt& plain_opt, const data::Shard& shard) {
  const std::vector<Index> sizes{11, 3, 9, 16, shard.ranks - 1, 7, 5, 6};
  const bool skips = plain_opt.loss_scale() > 1;
  for (Index step = 0; step < std::ssize(sizes); ++step) {
    front_overflows = step == 2;
    StageBatch whole = stage_batch(20 * step, sizes[step]);
    if (step == 4) whole.get<1>().fill(0);  // a job skips a step without weight, and one process does not
    Loss<double> expected;
    const bool refuses = is_refused([&] { expected = plain_opt.minimize(plain, whole, stage_loss); });
    require(refuses == (front_overflows && !skips), "only an overflow that no policy skips is refused");
    const Index pipelines = step < 6 ? shard.ranks : 1;
    if (shard.rank >= pipelines) continue;
    Loss<double> loss;
    require(is_refused([&] { loss = opt.minimize(model, whole.share(shard.rank, pipelines), stage_loss); }) == refuses,
            "the refusal equals one process's");
    if (pipelines > 1 || refuses) continue;
    require(are_close({loss.item(), loss.weight().item()}, {expected.item(), expected.weight().item()}), "the loss");
  }
}

template <class Net, class MakeOptimizer>
void compare_on_ranks(dist::PipelineOptions options, bool freezes, const MakeOptimizer& make_optimizer) {
  Net plain = fresh_net<Net>();
  if (freezes) nn::freeze(plain.template layer<0>());
  dist::MpiPipelineJob job(std::tuple_size_v<std::remove_cvref_t<decltype(plain.sampan_members())>>);
  auto pipeline = pipeline_like(plain, job, options);
  auto opt = make_optimizer(pipeline);
  auto plain_opt = make_optimizer(plain);
  job.attach(pipeline, opt);
  train_beside_one_process(pipeline, opt, plain, plain_opt, job.shard());
  require(job.sum(static_cast<double>(job.rank())) * 2 == static_cast<double>(job.size() * (job.size() - 1)), "sum");
  job.finish();

  require_same_weights(pipeline, plain, std::to_string(job.stage()) + ".");
  require(opt.steps() > 1 && opt.steps() == plain_opt.steps(), "the count of steps");
  require(opt.loss_scale() == plain_opt.loss_scale(), "the loss scale");
  const StageIds ids{0, 8, 3};
  require(are_close(pipeline(ids).to_vector(), plain(ids).to_vector()), "the forward pass");
}

template <class Net>
void compare_on_ranks() {
  for (const dist::PipelineSchedule schedule : both_schedules) {
    const dist::PipelineOptions options{.micro_batches = 4, .schedule = schedule};
    compare_on_ranks<Net>(options, false, [](auto& model) {
      return optim::Optimizer{model, optim::ClipByGlobalNorm{0.05}, optim::Momentum{.lr = 0.5}};
    });
    for (const bool freezes : {false, true}) {
      compare_on_ranks<Net>(options, freezes, [&](auto& model) { return optimizer_for(model, freezes ? 1 : 2); });
    }
  }
}

void compare_every_rule() {
  front_overflows = false;
  dist::MpiPipelineJob job(2);
  const data::Shard shard = static_cast<const dist::Job&>(job).shard();
  for_each_policy_list([&](const char* name, const auto&... policies) {
    for (const dist::PipelineSchedule schedule : both_schedules) {
      auto plain = fresh_net<TwoStages>();
      auto pipeline = pipeline_like(plain, job, {.micro_batches = 4, .schedule = schedule});
      optim::Optimizer plain_opt{plain, policies...};
      optim::Optimizer opt{pipeline, policies...};
      job.attach(pipeline, opt);
      for (const Index size : {11, 3, 9, 16}) {
        const StageBatch whole = stage_batch(10 * size, size);
        plain_opt.minimize(plain, whole, stage_loss);
        opt.minimize(pipeline, whole.share(shard.rank, shard.ranks), stage_loss);
      }
      require(stage_weights(plain) != stage_weights(fresh_net<TwoStages>()), std::string(name) + " moves the weights");
      require_same_weights(pipeline, plain, std::to_string(job.stage()) + ".");
    }
  });
  job.finish();
}

void compare_threads_in_a_job() {
  dist::MpiJob job;
  auto plain = fresh_net<TwoStages>();
  dist::Pipeline pipeline{TwoStages(plain), {.micro_batches = 3}};
  auto opt = optimizer_for(pipeline, 1);
  auto plain_opt = optimizer_for(plain, 1);
  job.attach(pipeline, opt);
  train_beside_one_process(pipeline, opt, plain, plain_opt, job.shard());
  job.finish();
  require_same_weights(pipeline, plain, "");
}

/// With dropout. It goes on from the folder's newest checkpoint.
std::vector<double> train_with_checkpoints(const std::filesystem::path& folder, std::int64_t steps) {
  dist::MpiPipelineJob job(2);
  auto pipeline = pipeline_like(fresh_net<TwoStages>(), job, {.micro_batches = 3});
  nn::train(pipeline);
  auto opt = optimizer_for(pipeline, 1);
  job.attach(pipeline, opt);
  dist::JobCheckpoints checkpoints(job, folder);
  checkpoints.resume(pipeline, opt);
  require(opt.steps() == (folder.filename() == "broken" && steps == 6 ? 3 : 0), "the step that it resumes from");
  while (opt.steps() < steps) {
    opt.minimize(pipeline, stage_batch(20 * opt.steps() + 10 * job.shard().rank, 10), stage_loss);
  }
  checkpoints.save(steps, pipeline, opt);
  job.finish();
  return stage_weights(pipeline);
}

void compare_resumed(const std::filesystem::path& folder) {
  const std::vector<double> unbroken = train_with_checkpoints(folder / "unbroken", 6);
  require(train_with_checkpoints(folder / "broken", 3) != unbroken, "the weights move");
  require(train_with_checkpoints(folder / "broken", 6) == unbroken, "a resumed job equals an unbroken one");
}

void compare_moved_weights(const std::filesystem::path& folder) {
  dist::MpiPipelineJob job(2);
  auto pipeline = pipeline_like(TwoStages{}, job, {});
  const auto file_of = [&](Index stage) { return folder / (std::to_string(stage) + ".safetensors"); };
  if (job.shard().rank == 0) io::save_weights(file_of(job.stage()), pipeline);
  job.barrier();
  job.finish();
  TwoStages plain;
  for (const Index stage : {0, 1}) io::load_weights(file_of(stage), plain, {.partial = true});
  if (job.shard().rank == 0) require_same_weights(pipeline, plain, std::to_string(job.stage()) + ".");
}

/// Rank 1 does something wrong. It returns only if nobody notices.
void misbehave(const std::string& how) {
  dist::MpiPipelineJob job(how == "indivisible" ? 3 : 2);
  const bool is_culprit = job.rank() == 1;
  const Index micro_batches = is_culprit && how == "options" ? 2 : 3;
  auto pipeline = pipeline_like(fresh_net<TwoStages>(), job, {.micro_batches = micro_batches});
  auto opt = optimizer_for(pipeline, is_culprit && how == "policies" ? 2 : 1);
  if (how != "unattached") job.attach(pipeline, opt);
  if (is_culprit && how == "calls") job.barrier();
  StageBatch batch = stage_batch(is_culprit && how == "samples" ? 1 : 0, 6);
  if (is_culprit && how == "label") batch.get<1>().fill(77);
  if (is_culprit && (how == "stop" || how == "kill")) static_cast<void>(std::raise(how == "stop" ? SIGSTOP : SIGKILL));
  opt.minimize(pipeline, batch, stage_loss);
  job.finish();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  try {
    set_num_threads(1);
    if (arguments.at(0) == "three_stages") {
      compare_on_ranks<ThreeStages>();
    } else if (arguments[0] == "two_stages") {
      compare_on_ranks<TwoStages>();
      compare_every_rule();
      compare_resumed(arguments.at(1));
      compare_moved_weights(arguments[1]);
      set_num_threads(2);
      compare_threads_in_a_job();
    } else {
      misbehave(arguments[0]);
    }
  } catch (const std::exception& error) {
    std::cerr << std::string(error.what()) + "\n";
    return 1;
  }
  std::cout << "passed\n";
}
