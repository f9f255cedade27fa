// A small training run with one of each thing that a checkpoint holds. The files in cases/ were written from it, so its
// numbers must not change.
#pragma once

#include <cstdint>
#include <filesystem>
#include <sampan/io/checkpoint.hpp>
#include <sampan/sampan.hpp>
#include <string>
#include <utility>

namespace sampan::test {

/// A module with sparse and dense gradients, and with state of its own.
struct CountingTable {
  auto loss(std::int64_t row) {
    return mean(square(embedding(Tensor<Shape<1>, std::int64_t>{row}, table) + bias - ++calls));
  }

  void save_state(StateWriter& writer) const { writer.integer("calls", calls); }
  void load_state(StateReader& reader) {
    reader.on_commit([this, saved = reader.integer("calls")] { calls = saved; });
  }

  Parameter<Shape<4, 2>> table{Tensor<Shape<4, 2>>::randn()};
  Parameter<Shape<2>> bias{Tensor<Shape<2>>::zeros()};
  std::int64_t calls = 0;
  SAMPAN_MEMBERS(table, bias)
};

class CheckpointedRun {
 public:
  using Net = nn::Sequential<nn::Conv2d<2, 3, Window{.size = {1, 2}}>, nn::BatchNorm<3>, nn::Relu, nn::Flatten,
                             nn::Dropout, nn::Linear<12, 2>>;

  /// All that is trained.
  struct Outcome {
    Net net;
    CountingTable table;
    nn::Linear<2, 2> private_net;
    SAMPAN_MEMBERS(net, table, private_net)
  };

  CheckpointedRun() { table_opt_.set_schedule(optim::OnPlateau{.mode = ScoreMode::min, .gamma = 0.5, .patience = 1}); }

  /// Makes `count` steps.
  void train(int count) {
    for (const std::int64_t last = step + count; step < last; ++step) {
      const auto [x, y] = *loader_.continue_epoch().begin();
      opt_.minimize(cross_entropy(net(x), y));
      table_opt_.minimize(table_.loss(step % 4));
      table_opt_.observe(static_cast<double>(step));
      private_loader_.continue_epoch();
      private_opt_.minimize(private_net_, *private_loader_.begin(), [](const auto& model, const auto& batch) {
        const auto [images, labels] = batch;
        return mean_loss(square(model(images)));
      });
    }
  }

  /// With the optimizer's averages in place of the net's live weights.
  Outcome outcome() {
    const auto scope = opt_.averaged();
    return {net, table_, private_net_};
  }
  double epsilon() const { return private_opt_.epsilon(1e-5); }

  /// `later` goes with it, to show what the run should lead to.
  void save(const std::filesystem::path& path, const Outcome& later) const {
    io::save_checkpoint(path, net, opt_, loader_, table_, table_opt_, private_net_, private_opt_, private_loader_,
                        io::named("step", step), io::named("note", note), io::named("limit", limit),
                        io::named("later", later));
  }
  void load(const std::filesystem::path& path, Outcome& later) {
    io::load_checkpoint(path, net, opt_, loader_, table_, table_opt_, private_net_, private_opt_, private_loader_,
                        io::named("step", step), io::named("note", note), io::named("limit", limit),
                        io::named("later", later));
  }

  Net net;
  std::int64_t step = 0;
  std::string note;
  double limit = 0;

 private:
  /// Made of nothing random, so every run has the same.
  struct Patterns {
    static Index size() { return 10; }
    std::pair<Tensor<Shape<2, 3, 2>>, Index> operator[](Index index) const {
      Tensor<Shape<2, 3, 2>> image = Tensor<Shape<2, 3, 2>>::zeros();
      for (Index i = 0; i < 12; ++i) image.mutable_data()[i] = static_cast<float>((index + 1) * (i + 2) % 11) / 4 - 1;
      return {image, index % 2};
    }
  };

  optim::Optimizer<optim::LossScaler, optim::Adam, optim::Ema> opt_{net, optim::LossScaler{.growth_interval = 3},
                                                                    optim::Adam{.lr = 0.05}, optim::Ema{.decay = 0.8}};
  data::DataLoader<Patterns, data::BatchSampler<data::Shuffle>> loader_{{}, {data::Shuffle{10}, 4}};

  CountingTable table_;
  optim::Optimizer<optim::GradientMerge, optim::Momentum> table_opt_{table_, optim::GradientMerge{3},
                                                                     optim::Momentum{.lr = 0.1}};

  nn::Linear<2, 2> private_net_;
  optim::Optimizer<optim::Dpsgd, optim::Sgd> private_opt_{private_net_, optim::Dpsgd{.seed = 5}, optim::Sgd{.lr = 0.1}};
  data::DataLoader<Patterns, data::PoissonSampler> private_loader_{{}, {10, 4, {.seed = 6}}};
};

}  // namespace sampan::test
