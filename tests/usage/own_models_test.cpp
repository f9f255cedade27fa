// Models that Sampan does not ship, written as a user would write them: with the umbrella header's public names alone.
#include <cmath>
#include <cstdint>
#include <sampan/sampan.hpp>
#include <vector>

#include "support/catch.hpp"

using namespace sampan;

namespace {

using Pictures = Tensor<Shape<dyn, 8, 8, 1>>;
using Column = Tensor<Shape<dyn, 1>>;

/// Ones within a disc that lies anywhere, and zeros around it.
Pictures discs(Index count) {
  const auto places = arange<float>(8);
  const auto offset = [&](const auto& along) {
    return square(along - (2 + 3 * Tensor<Shape<dyn, 1, 1, 1>>::rand({count, 1, 1, 1})));
  };
  return cast<float>(offset(reshape<Shape<8, 1, 1>>(places)) + offset(reshape<Shape<8, 1>>(places)) < 6);
}

struct UNet {
  static constexpr Window same{.size = 3, .padding = 1};

  nn::Sequential<nn::Conv2d<1, 8, same>, nn::GroupNorm<2, 8>, nn::Silu> fine;
  nn::Sequential<nn::MaxPool2d<2>, nn::Conv2d<8, 8, same>, nn::Relu,
                 nn::ConvTranspose2d<8, 8, TransposedWindow{.size = 2, .stride = 2}>>
      coarse;
  nn::Conv2d<16, 1, same> head;
  SAMPAN_MEMBERS(fine, coarse, head)

  Pictures operator()(const Pictures& x) const {
    const auto skipped = fine(x);
    return head(concat<-1>(skipped, coarse(skipped)));
  }
};

struct Autoencoder {
  nn::Sequential<nn::Flatten, nn::Linear<64, 48>, nn::Gelu, nn::Linear<48, 6>> encoder;
  nn::Sequential<nn::Linear<3, 48>, nn::Gelu, nn::Linear<48, 64>> decoder;
  SAMPAN_MEMBERS(encoder, decoder)

  /// The negative evidence lower bound of a picture, in nats.
  auto loss(const Pictures& x) const {
    const auto [centre, log_variance] = split<1, 2>(encoder(x));
    const auto code = centre + exp(log_variance / 2) * Tensor<Shape<dyn, 3>>::randn(centre.dims());
    const auto divergence = sum<1>(square(centre) + exp(log_variance) - log_variance - 1) / 2;
    return mean_loss(sum<1>(unreduced::binary_cross_entropy_with_logits(decoder(code), flatten(x))) + divergence);
  }
};

struct Forecaster {
  nn::Lstm<1, 16> lstm;
  nn::Linear<16, 1> head;
  SAMPAN_MEMBERS(lstm, head)

  Column operator()(const Tensor<Shape<dyn, dyn, 1>>& past) const { return head(lstm(to_ragged(past)).last); }
};

/// Walkers on a line of 7 cells start anywhere and take 6 steps, and earn 1 for each that ends on cell 5.
struct Walks {
  static constexpr Index count = 32;
  std::vector<Tensor<Shape<dyn>>> log_chances;
  std::vector<Tensor<Shape<dyn>>> rewards;

  explicit Walks(const nn::Embedding<7, 3>& policy) {
    Tensor<Shape<dyn>> cells = cast<float>(cast<std::int64_t>(7 * Tensor<Shape<dyn>>::rand({count})));
    for (int step = 0; step < 6; ++step) {
      const auto all = log_softmax(policy(cast<std::int64_t>(cells)));
      const auto passed = cumsum<1>(exp(all.detach())) < Column::rand({count, 1});
      const auto moves = minimum(sum<1>(passed, keep_axes), 2);  // left, stay or right
      cells = clamp(cells + cast<float>(squeeze<1>(moves)) - 1, 0, 6);
      log_chances.emplace_back(squeeze<1>(gather<1>(all, moves)));
      rewards.emplace_back(cast<float>(cells == 5));
    }
  }

  float mean_return() const { return sum(stack(rewards)).item() / count; }
};

}  // namespace

TEST_CASE("a U-Net finds discs in noise") {
  manual_seed(1);
  const auto noisy = [](const Pictures& truth) { return truth + 0.6 * Pictures::randn(truth.dims()); };
  const Pictures test_truth = discs(64);
  const Pictures test = noisy(test_truth);
  const auto overlap = [&](const auto& found) {
    return sum(cast<float>(found && test_truth > 0)).item() / sum(cast<float>(found || test_truth > 0)).item();
  };
  UNet net;
  CHECK(overlap(net(test) > 0) < 0.5);
  CHECK(overlap(test > 0.5) < 0.6);  // what each pixel says by itself

  optim::Optimizer opt{net, optim::Adam{.lr = 0.01}};
  for (int step = 0; step < 100; ++step) {
    const Pictures truth = discs(16);
    opt.minimize(binary_cross_entropy_with_logits(net(noisy(truth)), truth));
  }
  CHECK(overlap(net(test) > 0) > 0.75);
}

TEST_CASE("a GAN with two optimizers learns a distribution's mean and spread") {
  manual_seed(2);
  nn::Linear<1, 1> generator;
  nn::Sequential<nn::Linear<1, 16>, nn::Tanh, nn::Linear<16, 1>> critic;
  const auto fakes = [&](Index count) { return generator(Column::randn({count, 1})); };
  // The Wasserstein distance between two normal distributions.
  const auto distance = [&] {
    const Column drawn = fakes(4000);
    return std::hypot(mean(drawn).item() - 2, std::sqrt(variance(drawn).item()) - 0.5);
  };
  const auto taken_for = [&](const Column& x, int truth) {
    return binary_cross_entropy_with_logits(critic(x), full_like(x, truth));
  };
  CHECK(distance() > 0.9);

  optim::Optimizer generator_opt{generator, optim::Adam{.lr = 0.01, .beta1 = 0.5}};
  optim::Optimizer critic_opt{critic, optim::Adam{.lr = 0.03, .beta1 = 0.5}};
  generator_opt.set_schedule(optim::Cosine{.steps = 800});
  for (int step = 0; step < 800; ++step) {
    critic_opt.minimize(taken_for(2 + 0.5 * Column::randn({128, 1}), 1) + taken_for(fakes(128), 0));
    generator_opt.minimize(taken_for(fakes(128), 1));
  }
  CHECK(distance() < 0.15);
}

TEST_CASE("a variational autoencoder codes discs better than independent pixels can") {
  manual_seed(3);
  const Pictures test = discs(256);
  const auto chances = clamp(mean<0>(test), 1e-6, 1 - 1e-6);
  const float independent = -sum(chances * log(chances) + (1 - chances) * log(1 - chances)).item();
  Autoencoder net;
  CHECK(net.loss(test).item() > 1.5 * independent);

  optim::Optimizer opt{net, optim::Adam{.lr = 0.01}};
  for (int step = 0; step < 300; ++step) opt.minimize(net.loss(discs(32)));
  CHECK(net.loss(test).item() < 0.6 * independent);
}

TEST_CASE("an LSTM forecasts a series better than its last value does") {
  manual_seed(4);
  const auto time = unsqueeze<1>(arange<float>(500));
  const Column series = sin(0.5 * time) + 0.5 * sin(1.3 * time);
  const data::Windows past{slice<0>(series, 0, 400), {.length = 10}};
  const data::Windows future{slice<0>(series, 400, 500), {.length = 10}};
  Forecaster net;
  const auto share_of_naive_error = [&] {
    data::DataLoader all{future, data::BatchSampler{data::InOrder{future.size()}, future.size()}};
    const auto [x, y] = *all.begin();
    return mse_loss(net(x), squeeze<1>(y)).item() / mse_loss(select<1>(x, -1), squeeze<1>(y)).item();
  };
  CHECK(share_of_naive_error() > 1);

  optim::Optimizer opt{net, optim::ClipByGlobalNorm{1.0}, optim::Adam{.lr = 0.02}};
  data::DataLoader loader{past, data::BatchSampler{data::Shuffle{past.size()}, 32}};
  while (loader.epoch() < 12)
    for (auto [x, y] : loader) opt.minimize(mse_loss(net(x), squeeze<1>(y)));
  CHECK(share_of_naive_error() < 0.05);
}

TEST_CASE("a policy gradient learns to walk to a reward and stay there") {
  manual_seed(5);
  nn::Embedding<7, 3> policy;
  nn::init::constant(policy.weight, 0);
  CHECK(Walks(policy).mean_return() < 1.6);

  optim::Optimizer opt{policy, optim::Adam{.lr = 0.1}};
  for (int step = 0; step < 100; ++step) {
    const Walks walks(policy);
    const auto rewards = stack(walks.rewards);
    const auto to_come = sum<0>(rewards) - cumsum<0>(rewards) + rewards;
    opt.minimize(-mean(stack(walks.log_chances) * (to_come - mean<1>(to_come, keep_axes))));
  }
  // The best policy's mean is 32 / 7.
  CHECK(Walks(policy).mean_return() > 3.8);
}
