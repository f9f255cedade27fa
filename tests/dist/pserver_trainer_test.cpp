// What a trainer's program can do in a job with servers. pserver_test.py has the equalities and the faults.
#include <sampan/dist/replicas.hpp>
#include <sampan/nn/norm.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/optim/dpsgd.hpp>

#include "support/catch.hpp"
#include "support/server_threads.hpp"

namespace {

using namespace sampan;

std::vector<std::string> no_server_errors(Index trainers) { return std::vector<std::string>(trainers + 2); }

std::string server_error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

/// The weights that `body` leaves in one process, and in a job of one trainer whose table is sharded.
void check_served_like_local(const char* policy,
                             const std::function<void(dist::Job&, test::JobNet&, test::JobOptimizer&)>& body) {
  std::vector<std::vector<double>> weights;
  const auto train = [&](dist::Job& job) {
    const detail::PrivateRandom random({});
    test::JobNet net = job.build([] { return test::JobNet(); });
    const auto optimizer = test::policy_case(policy).optimizer_for(net);
    optimizer->attach_to(job);
    body(job, net, *optimizer);
    job.finish();
    weights.push_back(test::job_weights(net));
  };
  dist::LocalJob local;
  train(local);
  REQUIRE(test::run_server_threads(1, test::policy_case(policy).serve, train) == no_server_errors(1));
  CHECK(test::largest_difference(weights[0], weights[1]) < 1e-12);
}

}  // namespace

TEST_CASE("servers follow backward and step, freezing, and values that the program writes", "[threads]") {
  check_served_like_local("adam", [](dist::Job& /*job*/, test::JobNet& net, test::JobOptimizer& optimizer) {
    for (Index step = 0; step < 4; ++step) {
      net.hidden.weight.set_frozen(step == 1);
      net.table.weight.set_frozen(step == 2);
      if (step == 2) net.out.bias.fill(0.25);
      test::job_loss(net, 10 * step, 3).backward();
      optimizer.backward(test::job_loss(net, 10 * step + 5, 3));
      optimizer.step();
    }
  });
}

TEST_CASE("all servers skip a step whose gradient overflows on one", "[threads]") {
  check_served_like_local("scaled", [](dist::Job& /*job*/, test::JobNet& net, test::JobOptimizer& optimizer) {
    optimizer.minimize(test::job_loss(net, 0, 3));
    optimizer.minimize(test::job_loss(net, 3, 3) + sum(net.out.bias) * 1e308);
    optimizer.minimize(test::job_loss(net, 6, 3));
    if (optimizer.steps() != 2 || optimizer.loss_scale() != 32768) throw Error("the step was not skipped");
  });
}

TEST_CASE("a gradient that is held while the others step follows the loss scale", "[threads]") {
  std::vector<double> gradients;
  const auto errors = test::run_server_threads(2, test::policy_case("scaled").serve, [&](dist::Job& job) {
    test::JobNet net;
    const auto optimizer = test::policy_case("scaled").optimizer_for(net);
    optimizer->attach_to(job);
    if (job.rank() == 0) {
      optimizer->backward(test::job_loss(net, 0, 3));
      gradients.push_back(net.out.bias.grad().to_vector().at(0));
    }
    for (Index step = 0; step < 2 * job.rank(); ++step) optimizer->minimize(test::job_loss(net, step, 3));
    job.barrier();
    if (job.rank() == 0) gradients.push_back(net.out.bias.grad().to_vector().at(0));
  });
  REQUIRE(errors == no_server_errors(2));
  CHECK((gradients[0] != 0 && gradients[1] == 2 * gradients[0]));
}

TEST_CASE("a step that throws leaves no gradient on the servers", "[threads]") {
  check_served_like_local("momentum", [](dist::Job& /*job*/, test::JobNet& net, test::JobOptimizer& optimizer) {
    if (detail::Exchange* const exchange = optimizer.engine()->exchange.get()) {
      exchange->begin_backward({});
      const detail::Value& bias = detail::value_of(net.hidden.bias);
      exchange->gradient_ready(*bias.leaf(), bias.array);
      exchange->abandon_step();
    }
    optimizer.minimize({sum(net.out.weight), 1});
  });
}

TEST_CASE("an optimizer that has stepped brings its state to the servers", "[threads]") {
  std::vector<std::vector<double>> weights;
  const auto train = [&](dist::Job& job) {
    const detail::PrivateRandom random({});
    test::JobNet net;
    const auto optimizer = test::policy_case("adam").optimizer_for(net);
    for (Index step = 0; step < 4; ++step) {
      if (step == 2) optimizer->attach_to(job);
      optimizer->minimize(test::job_loss(net, 5 * step, 5));
    }
    weights.push_back(test::job_weights(net));
  };
  dist::LocalJob local;
  train(local);
  REQUIRE(test::run_server_threads(1, test::policy_case("adam").serve, train) == no_server_errors(1));
  CHECK(test::largest_difference(weights[0], weights[1]) < 1e-12);
}

TEST_CASE("a trainer can evaluate with the servers' averages, and goes on without them", "[threads]") {
  std::vector<std::vector<double>> weights;
  const auto train = [&](dist::Job& job) {
    const detail::PrivateRandom random({});
    test::JobNet net;
    const auto optimizer = test::policy_case("scaled").optimizer_for(net);
    optimizer->attach_to(job);
    for (Index step = 0; step < 3; ++step) {
      optimizer->minimize(test::job_loss(net, 5 * step, 5));
      const optim::AveragedScope scope(optimizer->engine(), optim::Ema::name);
      job.barrier();
      if (step == 2) weights.push_back(test::job_weights(net));
    }
    job.finish();
    weights.push_back(test::job_weights(net));
  };
  dist::LocalJob local;
  train(local);
  REQUIRE(test::run_server_threads(1, test::policy_case("scaled").serve, train) == no_server_errors(1));
  CHECK(test::largest_difference(weights[0], weights[1]) > 1e-4);
  CHECK(test::largest_difference(weights[0], weights[2]) < 1e-12);
  CHECK(test::largest_difference(weights[1], weights[3]) < 1e-12);
}

TEST_CASE("a trainer that writes weights or evaluates averages while it waits has the others' steps", "[threads]") {
  const bool averages = GENERATE(false, true);
  const auto weights_of = [&](bool interferes) {
    std::vector<double> weights[2];
    const auto errors = test::run_server_threads(2, test::policy_case("scaled").serve, [&](dist::Job& job) {
      test::JobNet net;
      const auto optimizer = test::policy_case("scaled").optimizer_for(net);
      optimizer->set_schedule([](std::int64_t step) { return 1 / static_cast<double>(1 + step); });
      optimizer->attach_to(job);
      for (Index step = 0; step < 1 + 3 * job.rank(); ++step) optimizer->minimize(test::job_loss(net, step, 3));
      {
        std::optional<optim::AveragedScope> scope;
        if (interferes) net.out.bias.mutable_data()[0] += 0;
        if (interferes && averages) scope.emplace(optimizer->engine(), optim::Ema::name);
        job.barrier();
      }
      optimizer->minimize(test::job_loss(net, 9 + job.rank(), 3));
      weights[job.rank()] = test::job_weights(net);
    });
    REQUIRE(errors == no_server_errors(2));
    CHECK(test::largest_difference(weights[0], weights[1]) == 0);
    return weights[0];
  };
  CHECK(test::largest_difference(weights_of(true), weights_of(false)) == 0);
}

TEST_CASE("one trainer's loss or gradient that is not finite is an error on all, and changes nothing", "[threads]") {
  for (const char* name : {"adam", "lamb", "merged"}) {
    const test::PolicyCase& policies = test::policy_case(name);
    const auto weights_of = [&](bool troubled) {
      std::vector<double> weights;
      std::vector<std::string> refusals[2];
      const auto errors = test::run_server_threads(2, policies.serve, [&](dist::Job& job) {
        const detail::PrivateRandom random({});
        test::JobNet net;
        const auto optimizer = policies.optimizer_for(net);
        optimizer->attach_to(job);
        for (const int trouble : {0, 1, 2, 0}) {
          for (int call = 0; call < (policies.name == "merged" ? 2 : 1) && (troubled || trouble == 0); ++call) {
            Tensor<Shape<>, double> loss = test::job_loss(net, job.rank(), 3);
            if (job.rank() == 1 && trouble == 1) loss = loss + sum(sqrt(net.out.bias - net.out.bias.detach()));
            if (job.rank() == 1 && trouble == 2) loss = loss + HUGE_VAL;
            try {
              optimizer->minimize({loss, 3});
            } catch (const NonFiniteError& error) {
              refusals[job.rank()].emplace_back(error.what());
            }
          }
        }
        if (job.rank() == 0) weights = test::job_weights(net);
      });
      REQUIRE(errors == no_server_errors(2));
      for (const Index rank : {0, 1}) {
        REQUIRE(refusals[rank].size() == (troubled ? 2U : 0U));
        if (!troubled) continue;
        CHECK_THAT(refusals[rank][0], ContainsSubstring("the gradient of 'out.bias' is not finite at step 2"));
        CHECK_THAT(refusals[rank][1], ContainsSubstring(rank == 1 ? "the loss is infinite" : "another process"));
      }
      return weights;
    };
    CAPTURE(name);
    CHECK(test::largest_difference(weights_of(true), weights_of(false)) == 0);
  }
}

TEST_CASE("a plain mean counts by its batch's samples", "[threads]") {
  float weights[2] = {};
  const auto errors = test::run_server_threads(2, test::serve_clipped_momentum, [&](dist::Job& job) {
    nn::Linear<1, 1> line;
    line.weight.fill(0);
    optim::Optimizer optimizer{line, optim::ClipByGlobalNorm{1}, optim::Momentum{.lr = 0.1}};
    job.attach(line, optimizer);
    const Index count = 1 + 2 * job.rank();
    const data::Batch batch{data::InOrder{count}.order({}), Tensor<Shape<dyn, 1>>::ones({count, 1}) * count};
    optimizer.minimize(line, batch, [](const auto& model, const auto& samples) {
      return mean(model(samples.template get<0>())) * 0.1;
    });
    weights[job.rank()] = line.weight.item();
  });
  REQUIRE(errors == no_server_errors(2));
  CHECK(weights[0] == Approx(-0.1 * 0.1 * (1 + 3 * 3) / 4));
}

TEST_CASE("attach refuses averaged weights, and tells Dpsgd from a plain optimizer") {
  nn::Linear<1, 1> line;
  optim::Optimizer plain{line, optim::Sgd{}, optim::Ema{}};
  optim::Optimizer secret{line, optim::Dpsgd{.max_norm = 2, .noise_multiplier = 3}, optim::Sgd{}, optim::Ema{}};
  CHECK(detail::attachment_for(line, secret).policies ==
        detail::attachment_for(line, plain).policies + "the policy dpsgd(2, 3)\n");
  dist::LocalJob job;
  const auto scope = plain.averaged();
  CHECK_THROWS_WITH(job.attach(line, plain), ContainsSubstring("averaged()"));
}

TEST_CASE("batch norm's statistics become the trainers' mean, by their samples", "[threads]") {
  std::vector<float> means[2];
  double sums[2] = {};
  const auto errors = test::run_server_threads(2, test::serve_clipped_momentum, [&](dist::Job& job) {
    nn::BatchNorm<1> norm;
    optim::Optimizer optimizer{norm, optim::ClipByGlobalNorm{1}, optim::Momentum{.lr = 0.1}};
    job.attach(norm, optimizer);
    // Two samples of 10, and six of 30. A loss's weight need not be the number of its samples.
    const Index count = job.rank() == 0 ? 2 : 6;
    const data::Batch batch{data::InOrder{count}.order({}), Tensor<Shape<dyn, 1>>::ones({count, 1}) * (5 * count)};
    optimizer.minimize(norm, batch, [](const auto& model, const auto& samples) {
      const auto& [x] = samples;
      return Loss<>{sum(model(x)), 1};
    });
    means[job.rank()] = norm.running_mean.to_vector();
    sums[job.rank()] = job.sum(static_cast<double>(count));
  });
  REQUIRE(errors == no_server_errors(2));
  CHECK(std::abs(means[0].at(0) - 0.1 * 25) < 1e-6);
  CHECK(means[0] == means[1]);
  CHECK((sums[0] == 8 && sums[1] == 8));
}

TEST_CASE("replicas look rows up in a sharded table", "[threads]") {
  std::vector<std::vector<float>> tables;
  const auto train = [&](dist::Job& job) {
    const detail::PrivateRandom random({});
    auto bag = job.build([] { return nn::EmbeddingBag<5000, 4>(SequencePooling::sum); });
    nn::init::xavier_uniform(bag.weight);
    dist::Replicas replicas{bag, 2};
    optim::Optimizer optimizer{bag, optim::ClipByGlobalNorm{1}, optim::Momentum{.lr = 0.1}};
    job.attach(replicas, optimizer);
    const std::vector<std::int64_t> rows{4999, 0, 0, 2500, 2499, 4999};
    const data::Batch batch{data::InOrder{3}.order({}), Tensor<Shape<dyn, 2>, std::int64_t>(rows, {3, 2})};
    optimizer.minimize(replicas, batch, [](const auto& model, const auto& samples) {
      const auto& [ids] = samples;
      return Loss<>{mean(model(ids) * model(ids)), static_cast<double>(samples.size())};
    });
    tables.push_back(bag.weight.to_vector());
  };
  dist::LocalJob local;
  train(local);
  REQUIRE(test::run_server_threads(1, test::serve_clipped_momentum, train) == no_server_errors(1));
  CHECK(test::largest_difference({tables[0].begin(), tables[0].end()}, {tables[1].begin(), tables[1].end()}) < 1e-8);
}

TEST_CASE("a sharded table says what cannot be done with it", "[threads]") {
  std::vector<std::string> messages;
  std::optional<test::JobNet> net;
  const auto errors = test::run_server_threads(1, test::policy_case("sgd").serve, [&](dist::Job& job) {
    job.build([&] { net.emplace(); });
    const auto optimizer = test::policy_case("sgd").optimizer_for(*net);
    messages.push_back(server_error_of([&] { test::job_loss(*net, 0, 1); }));
    messages.push_back(server_error_of([&] { job.barrier(); }));
    optimizer->attach_to(job);
    messages.push_back(server_error_of([&] { nn::init::normal(net->table.weight); }));
    messages.push_back(server_error_of([&] { sum(net->table.weight); }));
    messages.push_back(server_error_of([&] { net->table.weight.data(); }));
    messages.push_back(server_error_of([&] { test::JobNet{*net}; }));
    messages.push_back(server_error_of([&] { net->table(Tensor<Shape<1>, std::int64_t>{300}); }));
    messages.push_back(server_error_of([&] { test::policy_case("sgd").optimizer_for(*net)->attach_to(job); }));
  });
  REQUIRE(errors == no_server_errors(1));
  messages.push_back(server_error_of([&] { test::job_loss(*net, 0, 1); }));
  const std::vector<std::string> expected{"attach first",
                                          "attach first",
                                          "before attach",
                                          "lies on parameter servers",
                                          "lies on parameter servers",
                                          "lies on parameter servers",
                                          "must be in [0, 300)",
                                          "takes one optimizer",
                                          "job that has ended"};
  for (std::size_t i = 0; i < expected.size(); ++i) CHECK_THAT(messages.at(i), ContainsSubstring(expected[i]));
}

TEST_CASE("a trainer that throws ends a synchronous job at once", "[threads]") {
  const auto errors = test::run_server_threads(2, test::policy_case("sgd").serve, [&](dist::Job& job) {
    test::JobNet net;
    const auto optimizer = test::policy_case("sgd").optimizer_for(net);
    optimizer->attach_to(job);
    if (job.rank() == 1) throw IoError("no data");
    optimizer->minimize(test::job_loss(net, 0, 1));
  });
  for (const int survivor : {0, 2, 3}) CHECK_THAT(errors[survivor], ContainsSubstring("trainer 1"));
}
