// A job's result is that of all its trainers and all their data, or the job fails.
#include <atomic>
#include <sampan/data/loader.hpp>
#include <sampan/dist/pipeline.hpp>
#include <sampan/dist/reduce.hpp>
#include <sampan/dist/replicas.hpp>
#include <sampan/metrics/classification.hpp>
#include <sampan/nn/linear.hpp>
#include <sampan/nn/losses.hpp>
#include <sampan/nn/norm.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/dropout.hpp>
#include <sampan/ops/grad.hpp>
#include <sampan/ops/reduce.hpp>
#include <set>

#include "support/catch.hpp"
#include "support/server_threads.hpp"
#include "support/thread_job.hpp"

namespace sampan::test {
namespace {

/// Each trainer attaches a model, and then runs `body`.
std::vector<std::string> run_attached(const dist::ServerSettings& settings,
                                      const std::function<void(dist::Job&, JobNet&, JobOptimizer&)>& body) {
  return run_job_threads(settings, policy_case("sgd").serve, [&](dist::Job& job) {
    JobNet net;
    const auto optimizer = policy_case("sgd").optimizer_for(net);
    optimizer->attach_to(job);
    body(job, net, *optimizer);
  });
}

struct RenamedSgd : optim::Sgd {};
struct AnnotatedSgd : optim::Sgd {
  int note = 0;
};

}  // namespace

TEST_CASE("a trainer that leaves without finish fails the job, which names it", "[threads]") {
  const bool asynchronous = GENERATE(false, true);
  const auto errors = run_attached({.trainers = 2, .asynchronous = asynchronous},
                                   [](dist::Job& job, JobNet& net, JobOptimizer& optimizer) {
                                     if (job.rank() == 1) return;
                                     optimizer.minimize(job_loss(net, 0, 1));
                                     job.finish();
                                   });
  for (const int survivor : {0, 2, 3}) {
    CHECK_THAT(errors[survivor], ContainsSubstring("trainer 1") && ContainsSubstring("without job.finish()"));
    if (asynchronous) CHECK_THAT(errors[survivor], ContainsSubstring("settings.tolerate_lost_trainers = true"));
  }
}

TEST_CASE("a job that tolerates losses goes on, but gives no part for the whole", "[threads]") {
  std::vector<std::string> refusals;
  std::vector<Index> missing;
  const auto errors =
      run_attached({.trainers = 2, .asynchronous = true, .tolerate_lost_trainers = true},
                   [&](dist::Job& job, JobNet& net, JobOptimizer& optimizer) {
                     if (job.rank() == 1) throw IoError("no data");
                     optimizer.minimize(job_loss(net, 0, 1));
                     for (const bool sums : {true, false}) {
                       try {
                         static_cast<void>(sums ? job.sum(1) : dist::reduce(job, metrics::Accuracy()).count());
                       } catch (const JobError& error) {
                         refusals.emplace_back(error.what());
                       }
                     }
                     missing = dist::reduce_partial(job, metrics::Accuracy()).missing;
                     job.finish();
                   });
  CHECK(errors == std::vector<std::string>{"", "no data", "", ""});
  REQUIRE(refusals.size() == 2);
  for (const std::string& refusal : refusals) CHECK_THAT(refusal, ContainsSubstring("trainer 1"));
  CHECK(missing == std::vector<Index>{1});
}

TEST_CASE("servers take a sum of losses only if one weight can stand for its terms", "[threads]") {
  const auto loss_of = [](const JobNet& net, Index first, Index count) {
    return job_loss(net, first, count) + 0.5 * job_loss(net, 100 + 2 * first, 2 * count);
  };
  std::vector<double> served;
  const auto errors = run_attached({.trainers = 2}, [&](dist::Job& job, JobNet& net, JobOptimizer& optimizer) {
    optimizer.minimize(loss_of(net, job.rank(), 1 + 2 * job.rank()));
    if (job.rank() == 0) served = job_weights(net);
    optimizer.minimize(job_loss(net, 0, 2) + job_loss(net, 2, 1 + job.rank()));
    job.finish();
  });
  for (const std::string& error : errors) CHECK_THAT(error, ContainsSubstring("Loss(a + b, a.weight())"));
  const detail::PrivateRandom random({});
  JobNet alone;
  policy_case("sgd").optimizer_for(alone)->minimize(loss_of(alone, 0, 4));
  CHECK(largest_difference(served, job_weights(alone)) < 1e-12);
}

TEST_CASE("a server that is told to stop waits for no absent trainer, and tells those that are there", "[threads]") {
  const ReservedPort port;
  CHECK_THROWS_WITH(policy_case("sgd").serve(
                        {.role = dist::Role::server, .servers = {port.endpoint}, .should_stop = [] { return true; }}),
                    ContainsSubstring("trainer 0 is not there"));

  std::atomic<bool> stops = false;
  std::vector<bool> heard;
  const auto errors = run_attached({.should_stop = [&] { return stops.load(); }},
                                   [&](dist::Job& job, JobNet& /*net*/, JobOptimizer& /*optimizer*/) {
                                     heard.push_back(job.is_asked_to_stop());
                                     stops = true;
                                     job.barrier();
                                     heard.push_back(job.is_asked_to_stop());
                                     job.finish();
                                   });
  CHECK(errors == std::vector<std::string>(3));
  CHECK(heard == std::vector{false, true});
}

TEST_CASE("trainers with one seed draw masks and noise of their own, and the first draws one process's", "[threads]") {
  using Draws = std::vector<std::vector<float>>;
  const auto draws_in = [](dist::Job& job) {
    const auto mask = [] { return dropout(Tensor<Shape<64>>::ones(), 0.5).to_vector(); };
    manual_seed(7);
    JobNet net;
    const auto optimizer = policy_case("sgd").optimizer_for(net);
    optimizer->attach_to(job);
    const RandomState saved = random_state();
    Draws draws{mask(), Tensor<Shape<4>>::rand().to_vector()};
    set_random_state(saved);
    if (mask() != draws[0]) throw Error("the state does not resume");
    manual_seed(8);
    draws.push_back(mask());
    return draws;
  };
  std::vector<Draws> found(3);
  Draws alone;
  REQUIRE(ThreadJob::run(3, [&](ThreadJob& job) { found[job.rank()] = draws_in(job); }) == std::vector<std::string>(3));
  ThreadJob::run(1, [&](ThreadJob& job) { alone = draws_in(job); });
  CHECK(found[0] == alone);
  for (std::size_t i = 0; i < alone.size(); ++i) CHECK(std::set{found[0][i], found[1][i], found[2][i]}.size() == 3);
}

TEST_CASE("trainers that are seeded by rank deal out the order of rank 0's seed", "[threads]") {
  std::vector<Index> dealt(12);
  const auto errors = ThreadJob::run(2, [&](ThreadJob& job) {
    manual_seed(static_cast<std::uint64_t>(7 + job.rank()));
    JobNet net;
    policy_case("sgd").optimizer_for(net)->attach_to(job);
    const data::Distributed order{data::Shuffle{12}, job.shard()};
    data::DataLoader loader{std::vector<float>(12), data::BatchSampler{order, 6}};
    const auto batch = *loader.begin();
    for (Index i = 0; i < 6; ++i) dealt[2 * i + job.rank()] = batch.indices()[i];
  });
  CHECK(errors == std::vector<std::string>(2));
  CHECK(dealt == data::Shuffle{12}.order({7, 0}).indices);
}

TEST_CASE("a job compares a derived policy by its base's settings") {
  CHECK(detail::policy_settings(RenamedSgd{{.lr = 0.25}}) == "0.25");
  CHECK(detail::policy_settings(AnnotatedSgd{{.lr = 0.5}, 1}) == "0.5");
}

TEST_CASE("replicas and stages refuse a NaN and a penalty without a graph, and keep their statistics", "[threads]") {
  using Rows = Tensor<Shape<dyn, 1>>;
  const data::Batch<Rows> batch({.indices = {0, 1, 2, 3}}, Rows(std::vector<float>{1, 2, 3, NAN}, {4, 1}));
  const auto loss_of = [](const auto& model, const auto& share) {
    return mean_loss(sum<1>(model(share.template get<0>())));
  };
  nn::Sequential<nn::Linear<1, 1>, nn::BatchNorm<1>> net;
  const auto penalized = [&](const auto& model, const auto& share) {
    auto x = Tensor<Shape<>>::ones().set_requires_grad();
    return loss_of(model, share) + grad(x * x, x);
  };
  const auto check = [&](auto model) {
    optim::Optimizer optimizer{model, optim::Sgd{}};
    CHECK_THROWS_WITH(optimizer.minimize(model, batch, penalized), ContainsSubstring("create_graph"));
    CHECK_THROWS_AS(optimizer.minimize(model, batch, loss_of), NonFiniteError);
    CHECK(net.layer<1>().num_batches_tracked.item() == 0);
  };
  check(dist::Replicas{net, 2});
  check(dist::Pipeline{net, {.micro_batches = 2}});
}

TEST_CASE("several trainers cannot bring an open merged group into a job", "[threads]") {
  const auto attach_open = [](dist::Job& job) {
    JobNet net;
    const auto optimizer = policy_case("merged").optimizer_for(net);
    optimizer->minimize(job_loss(net, 0, 2));
    optimizer->attach_to(job);
  };
  for (const std::string& error : ThreadJob::run(2, attach_open)) CHECK_THAT(error, ContainsSubstring("opt.flush()"));
  CHECK(ThreadJob::run(1, attach_open).front().empty());
}

}  // namespace sampan::test
