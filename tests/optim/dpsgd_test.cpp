#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "stored_runs.hpp"
#include "support/catch.hpp"
#include "support/saved_state.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

using PrivateBatch = data::Batch<Matrix>;
using PrivateLoss = Loss<float, Device>;

/// An example's gradient is its own row, over the two parameters.
struct PrivateModel {
  explicit PrivateModel(Index first, Index second) : a(Vector::zeros({first})), b(Vector::zeros({second})) {}

  PrivateLoss operator()(const Matrix& rows) const { return mean_loss(sum<1>(rows * concat<0>(a, b))); }
  Floats values() const { return concat<0>(a.detach(), b.detach()).to_vector(); }

  Parameter<Shape<dyn>, float, Device> a;
  Parameter<Shape<dyn>, float, Device> b;
  Buffer<Shape<dyn>, float, Device> note{Vector::zeros({1})};
  SAMPAN_MEMBERS(a, b, note)
};

using PrivateLossOf = std::function<PrivateLoss(PrivateModel&, const PrivateBatch&)>;

PrivateLoss plain_private_loss(PrivateModel& model, const PrivateBatch& batch) { return model(batch.get<0>()); }

/// The rate is 1, and a batch is expected to hold 4 of 40 samples.
struct PrivateRun {
  explicit PrivateRun(const optim::Dpsgd& settings, Index first = 1, Index second = 1)
      : model(first, second), opt{model, settings, optim::Sgd{.lr = 1}} {}

  PrivateBatch batch_of(const Matrix& rows) {
    const std::vector<Index> indices(static_cast<std::size_t>(rows.extent<0>()));
    return {{.indices = indices, .poisson = data::PoissonDraw{40, 0.1, 7, drawn++}}, rows};
  }
  PrivateLoss minimize(const PrivateBatch& batch, const PrivateLossOf& loss_of = plain_private_loss) {
    return opt.minimize(model, batch, loss_of);
  }
  /// The gradient of a step from zero.
  Floats gradient(const Matrix& rows, const PrivateLossOf& loss_of = plain_private_loss) {
    model.a.fill(0);
    model.b.fill(0);
    minimize(batch_of(rows), loss_of);
    Floats found = model.values();
    for (float& value : found) value = -value;
    return found;
  }
  Floats noise() { return gradient(Matrix::zeros({0, model.a.size() + model.b.size()})); }

  PrivateModel model;
  optim::Optimizer<optim::Dpsgd, optim::Sgd> opt;
  Index drawn = 0;
};

double mean_product(const Floats& x, const Floats& y, std::size_t shift = 0) {
  double total = 0;
  for (std::size_t i = 0; i < x.size(); ++i) total += static_cast<double>(x[i]) * y[(i + shift) % y.size()];
  return total / static_cast<double>(x.size());
}

/// Kolmogorov and Smirnov's distance from the standard normal distribution.
double distance_from_normal(Floats values) {
  std::sort(values.begin(), values.end());
  double largest = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double below = (static_cast<double>(i) + 0.5) / static_cast<double>(values.size());
    largest = std::max(largest, std::abs(std::erfc(-values[i] / std::sqrt(2.0)) / 2 - below));
  }
  return largest;
}

struct OpacusModel {
  nn::Embedding<5, 2, Device, double> table;
  nn::Linear<4, 3, Device, double> hidden;
  nn::Linear<3, 2, Device, double> out;
  SAMPAN_MEMBERS(table, hidden, out)
};

}  // namespace

TEST_CASE("Dpsgd without noise follows Opacus over 50 steps") {
  using Ids = Tensor<Shape<dyn, 2>, std::int64_t, Device>;
  using Labels = Tensor<Shape<dyn>, std::int64_t, Device>;
  const StoredRun run = read_stored_runs("privacy.txt").at("clipping");
  const auto samples = static_cast<Index>(run.at("labels").size());
  OpacusModel model;
  const double* next = run.at("initial").data();
  for_each_parameter(model, [&]<class P>(const std::string& /*name*/, P& parameter) {
    parameter.assign(Tensor<typename P::ShapeType, double, Device>(next, parameter.dims()));
    next += parameter.size();
  });
  optim::Optimizer opt{model, optim::Dpsgd{.max_norm = run.at("max_norm")[0], .noise_multiplier = 0},
                       optim::Sgd{.lr = run.at("lr")[0]}};

  for (Index step = 0; step < 50; ++step) {
    data::Selection chosen{.indices = {},
                           .poisson = data::PoissonDraw{samples, run.at("batch_size")[0] / samples, 0, step}};
    std::vector<std::int64_t> ids;
    std::vector<std::int64_t> labels;
    for (const double stored : run.at(detail::text("batch.", step))) {
      const auto sample = static_cast<std::size_t>(stored);
      chosen.indices.push_back(static_cast<Index>(sample));
      for (const std::size_t at : {2 * sample, 2 * sample + 1}) ids.push_back(std::lround(run.at("ids")[at]));
      labels.push_back(std::lround(run.at("labels")[sample]));
    }
    const data::Batch batch(chosen, Ids(ids, {chosen.size(), 2}), Labels(labels, {chosen.size()}));
    opt.minimize(model, batch, [](const OpacusModel& net, const data::Batch<Ids, Labels>& one) {
      const auto features = reshape<Shape<dyn, 4>>(net.table(one.get<0>()));
      return cross_entropy(net.out(tanh(net.hidden(features))), one.get<1>());
    });

    CAPTURE(step);
    next = run.at(detail::text("after.", step)).data();
    for_each_parameter(model, [&](const std::string& /*name*/, const auto& parameter) {
      for (const double value : parameter.to_vector()) REQUIRE_THAT(value, WithinAbs(*next++, 1e-9));
    });
  }
  CHECK(std::isinf(opt.epsilon(1e-5)));
}

TEST_CASE("Dpsgd clips each example by one norm, and divides by the expected batch size") {
  PrivateRun run({.max_norm = 5, .noise_multiplier = 0});
  // (3, 4) + (0, 1) + (5, 0), although the square of the last is too large for a float.
  const Floats found = run.gradient(Matrix{{30, 40}, {0, 1}, {1e30F, 0}});
  CHECK(found[0] == Approx(2));
  CHECK(found[1] == Approx(1.25));
  run.model.a.fill(-0.75);
  run.model.b.fill(-1.25);

  const PrivateLoss loss = run.minimize(run.batch_of(Matrix{{4, 0}, {0, 4}}));
  CHECK(loss.item() == Approx(-4));
  CHECK(loss.weight().item() == 2);
  CHECK_FALSE(loss.requires_grad());
  CHECK(run.minimize(run.batch_of(Matrix::zeros({0, 2}))).item() == 0);

  run.model.b.set_frozen(true);
  CHECK(run.gradient(Matrix{{3, 40}}) == Floats{0.75, 0});
}

TEST_CASE("under Dpsgd, an example that is not finite is an error, or with SkipNonFinite is left out") {
  const optim::Dpsgd settings{.max_norm = 5, .noise_multiplier = 0};
  PrivateRun run(settings);
  for (const float bad : {NAN, INFINITY}) {
    CHECK_THROWS_WITH(run.gradient(Matrix{{30, 40}, {1, bad}}), ContainsSubstring("the gradient of 'b' is not finite"));
    CHECK(run.model.values() == Floats{0, 0});
  }
  if (std::same_as<Device, Cpu>) CHECK(run.opt.epsilon(1e-5) == 0);

  optim::Optimizer skipping{run.model, settings, optim::SkipNonFinite{}, optim::Sgd{.lr = 1}};
  skipping.minimize(run.model, run.batch_of(Matrix{{30, 40}, {NAN, 1}, {0, 1}, {1, -INFINITY}}), plain_private_loss);
  CHECK(run.model.a.item() == Approx(-0.75));
  CHECK(run.model.b.item() == Approx(-1.25));
}

TEST_CASE("one example moves the sum of Dpsgd by at most the bound") {
  PrivateRun run({.max_norm = 0.5, .noise_multiplier = 0}, 2, 3);
  manual_seed(11);
  for (int trial = 0; trial < 20; ++trial) {
    const Matrix rows = Matrix::randn({4, 5}) * exp(Matrix::randn({4, 1}) * 4);
    const Floats all = run.gradient(rows);
    Floats change = run.gradient(slice<0>(rows, 1, 4));
    for (std::size_t i = 0; i < all.size(); ++i) change[i] = 4 * (all[i] - change[i]);
    CHECK(std::sqrt(5 * mean_product(change, change)) <= 0.5 + 1e-5);
  }
}

TEST_CASE("the noise of Dpsgd is normal, of the right size, and independent everywhere") {
  constexpr std::size_t half = 5001;
  // The deviation of a gradient is 0.5 * 8 / 4.
  PrivateRun run({.max_norm = 0.5, .noise_multiplier = 8, .seed = 1}, half, half);
  const Floats first = run.noise();
  const Floats second = run.noise();
  // Each bound is four standard errors, or the like.
  CHECK(mean_product(first, first) == Approx(1).margin(0.057));
  CHECK(std::abs(mean_product(first, Floats{1})) < 0.04);
  CHECK(distance_from_normal(first) < 0.02);
  CHECK(std::abs(mean_product(first, second)) < 0.04);
  for (const std::size_t shift : {std::size_t{1}, std::size_t{2}, std::size_t{8}, half}) {
    CHECK(std::abs(mean_product(first, first, shift)) < (shift == half ? 0.057 : 0.04));
  }
}

TEST_CASE("Dpsgd's noise and dropout masks are secret, unless it has a seed") {
  const auto draw = [](std::optional<std::uint64_t> seed, double noise_multiplier) {
    manual_seed(0);
    PrivateRun run({.max_norm = 100, .noise_multiplier = noise_multiplier, .seed = seed}, 64, 64);
    Floats found = run.gradient(Matrix::ones({2, 128}), [](PrivateModel& model, const PrivateBatch& batch) {
      return model(dropout(batch.get<0>(), 0.5));
    });
    CHECK(random_state() == RandomState{0, 1, 0});
    return found;
  };
  for (const double noise_multiplier : {0.0, 1.0}) {
    CHECK(draw(std::nullopt, noise_multiplier) != draw(std::nullopt, noise_multiplier));
    CHECK(draw(5, noise_multiplier) == draw(5, noise_multiplier));
    CHECK(draw(5, noise_multiplier) != draw(5 + (std::uint64_t{1} << 32), noise_multiplier));
  }
  const Floats masks = draw(5, 0);
  CHECK(std::count(masks.begin(), masks.end(), 0.5F) > 32);  // kept by just one of the two examples
  CHECK(PrivateRun({}).noise() != PrivateRun({}).noise());
}

TEST_CASE("the noise of Dpsgd reaches the rows and the parameters that no example used") {
  PrivateModel unused(2, 2);
  nn::Embedding<4, 2, Device> table;
  table.weight.fill(0);
  optim::Optimizer opt{std::tie(table, unused), optim::Dpsgd{.seed = 2}, optim::Sgd{.lr = 1}};
  const data::Batch batch({.indices = {0}, .poisson = data::PoissonDraw{2, 0.5}},
                          Tensor<Shape<dyn>, std::int64_t, Device>{3});
  opt.minimize(table, batch, [](const auto& net, const auto& one) { return sum(net(one.template get<0>())); });
  for (const Floats& values : {table.weight.to_vector(), unused.values()}) {
    CHECK(std::count(values.begin(), values.end(), 0.0F) == 0);
  }
}

TEST_CASE("a private run learns, reports its epsilon, and resumes") {
  manual_seed(1);
  using HostRows = Tensor<Shape<dyn, dyn>>;
  const data::TensorDataset dataset{HostRows::randn({40, 2}) + HostRows{{1, -1}}};
  const auto make_loader = [&](std::optional<std::uint64_t> seed) {
    return data::DataLoader{dataset, data::PoissonSampler{40, 2, {.seed = seed}}, {}, Device{}};
  };
  const auto train = [](PrivateRun& run, auto& loader, std::int64_t until) {
    while (run.opt.steps() < until) {
      for (const PrivateBatch& batch : loader.continue_epoch()) {
        run.minimize(batch);
        if (run.opt.steps() == until) break;
      }
    }
  };
  optim::RdpAccountant expected;
  expected.add(0.05, 1, 50);

  for (const std::optional<std::uint64_t> seed : {std::optional<std::uint64_t>(3), std::optional<std::uint64_t>()}) {
    PrivateRun whole({.seed = seed});
    PrivateRun resumed({.seed = seed});
    auto loader = make_loader(seed);
    auto resumed_loader = make_loader(seed);
    CHECK(whole.opt.epsilon(1e-5) == 0);
    train(whole, loader, 27);
    resumed.model = whole.model;
    copy_state(whole.opt, resumed.opt);
    copy_state(loader, resumed_loader);
    train(whole, loader, 50);
    train(resumed, resumed_loader, 50);

    CHECK((resumed.model.values() == whole.model.values()) == seed.has_value());
    CHECK(whole.opt.epsilon(1e-5) == expected.epsilon(1e-5));
    CHECK(resumed.opt.epsilon(1e-5) == expected.epsilon(1e-5));
    if (seed) CHECK((whole.model.values()[0] < -10 && whole.model.values()[1] > 10));
  }
}

TEST_CASE("what Dpsgd saves does not depend on its keys or its seed") {
  PrivateRun secret({});
  PrivateRun seeded({.seed = 9});
  secret.noise();
  seeded.noise();
  const bool same = snapshot_state(secret.opt).values == snapshot_state(seeded.opt).values;
  CHECK(same);

  // Going back to a checkpoint must not bring back the noise of the steps after it.
  const detail::SavedState saved = snapshot_state(secret.opt);
  const Floats first = secret.noise();
  restore_state(saved, secret.opt);
  --secret.drawn;
  CHECK(secret.noise() != first);
}

TEST_CASE("Dpsgd refuses what would void its guarantee, and then has changed nothing") {
  for (const double bad : {-1.0, std::nan(""), HUGE_VAL}) {
    CHECK_THROWS_WITH(PrivateRun({.max_norm = bad}), ContainsSubstring("max_norm"));
    CHECK_THROWS_WITH(PrivateRun({.noise_multiplier = bad}), ContainsSubstring("noise_multiplier"));
  }
  CHECK_THROWS_AS(PrivateRun({.max_norm = 0}), ValueError);

  PrivateRun run({});
  const Matrix rows{{1, 2}, {3, 4}};
  const PrivateBatch used = run.batch_of(rows);
  const PrivateBatch fresh = run.batch_of(rows);
  run.minimize(used);
  const Floats before = run.model.values();
  const double spent = run.opt.epsilon(1e-5);

  CHECK_THROWS_WITH(run.minimize({{.indices = {0, 1}}, rows}), ContainsSubstring("PoissonSampler"));
  CHECK_THROWS_WITH(run.minimize(fresh.slice(0, 1)), ContainsSubstring("not a whole one"));
  CHECK_THROWS_WITH(run.minimize(used), ContainsSubstring("each step needs a new one"));
  CHECK_THROWS_WITH(run.minimize({{.indices = {0, 1}, .poisson = data::PoissonDraw{}}, rows}),
                    ContainsSubstring("at a rate of 0"));
  const PrivateLossOf remembers = [](PrivateModel& model, const PrivateBatch& batch) {
    model.note.assign(sum<1>(batch.get<0>()));
    return model(batch.get<0>());
  };
  CHECK_THROWS_WITH(run.minimize(fresh, remembers), ContainsSubstring("wrote to the buffer 'note'"));
  CHECK(run.model.note.item() == 0);
  const PrivateLossOf fails_late = [](PrivateModel& model, const PrivateBatch& batch) {
    return batch.position(0) == 0 ? model(batch.get<0>()) : throw std::runtime_error("unreadable");
  };
  CHECK_THROWS_WITH(run.minimize(fresh, fails_late), "unreadable");
  nn::freeze(run.model);
  CHECK_THROWS_WITH(run.minimize(fresh), ContainsSubstring("frozen"));
  nn::unfreeze(run.model);
#if defined(SAMPAN_TEST_CUDA)
  gpu::CapturedStep step{[&](const Matrix& x) {
    return detail::thread_context().replayables != nullptr ? run.minimize(fresh) : mean_loss(x);
  }};
  step(rows);
  step(rows);
  CHECK_THROWS_WITH(step(rows), ContainsSubstring("a captured step would add the same noise"));
#endif

  CHECK(run.model.values() == before);
  CHECK(run.opt.epsilon(1e-5) == spent);
  run.minimize(fresh);
  CHECK(run.opt.epsilon(1e-5) > spent);
}

TEST_CASE("Dpsgd refuses a fitted buffer until it is declared public") {
  PrivateModel model(1, 1);
  nn::Standardizer<2, Device> scaler;
  optim::Optimizer opt{std::tie(model, scaler), optim::Dpsgd{}, optim::Sgd{}};
  const Matrix rows{{1, 2}, {3, 8}};
  Index drawn = 0;
  const auto step = [&] {
    const PrivateBatch batch({.indices = {0, 1}, .poisson = data::PoissonDraw{40, 0.1, 7, drawn++}}, rows);
    opt.minimize(model, batch, PrivateLossOf(plain_private_loss));
  };
  step();
  scaler.fit(rows);
  CHECK_THROWS_WITH(step(), ContainsSubstring("opt.declare_public(\"1.mean\")"));
  CHECK_THROWS_WITH(opt.epsilon(1e-5), ContainsSubstring("the buffer '1.mean'"));
  opt.declare_public("1.mean");
  CHECK_THROWS_WITH(step(), ContainsSubstring("the buffer '1.deviation'"));
  opt.declare_public("1.*");
  step();
  CHECK(opt.steps() == 2);
}

TEST_CASE("the accountant agrees with Opacus") {
  int checked = 0;
  for (const auto& entry : read_stored_runs("privacy.txt")) {
    if (!entry.first.starts_with("epsilon")) continue;
    CAPTURE(entry.first);
    const StoredRun& run = entry.second;
    optim::RdpAccountant accountant;
    for (std::size_t i = 0; i < run.at("rates").size(); ++i) {
      accountant.add(run.at("rates")[i], run.at("noises")[i], std::lround(run.at("steps")[i]));
    }
    optim::RdpAccountant loaded;
    copy_state(accountant, loaded);
    for (std::size_t i = 0; i < run.at("deltas").size(); ++i, ++checked) {
      CHECK_THAT(loaded.epsilon(run.at("deltas")[i]), WithinRel(std::max(run.at("epsilons")[i], 0.0), 1e-7));
    }
  }
  CHECK(checked == 24);
}

TEST_CASE("the accountant has an answer at the extremes, and refuses what makes no sense") {
  const auto epsilon = [](double rate, double noise_multiplier) {
    optim::RdpAccountant accountant;
    accountant.add(rate, noise_multiplier, 10);
    return accountant.epsilon(1e-5);
  };
  CHECK(std::isinf(epsilon(0.1, 0)));
  CHECK(epsilon(0.1, 1e-153) > 1e300);
  CHECK(epsilon(0.1, 1e200) == Approx(epsilon(1e-300, 10)));
  CHECK(epsilon(1 - 1e-12, 2) == Approx(epsilon(1, 2)));

  optim::RdpAccountant accountant;
  for (const double rate : {0.0, 1.5, std::nan("")}) CHECK_THROWS_AS(accountant.add(rate, 1), ValueError);
  CHECK_THROWS_AS(accountant.add(0.1, -1), ValueError);
  CHECK_THROWS_AS(accountant.add(0.1, 1, -1), ValueError);
  for (const double delta : {0.0, 1.0, std::nan("")}) CHECK_THROWS_AS(accountant.epsilon(delta), ValueError);
  accountant.add(0.1, 1, 3);
  detail::SavedState damaged = snapshot_state(accountant);
  damaged.values.at("0.steps") = std::int64_t{-3};
  CHECK_THROWS_AS(restore_state(damaged, accountant), IoError);
  CHECK(accountant.steps() == 3);
}

}  // namespace sampan::test
