// A small training run with one of each thing that a checkpoint holds. The files in cases/ were written from it, so it
// must not change.
#pragma once

#include <cstdint>
#include <filesystem>
#include <sampan/io/checkpoint.hpp>
#include <sampan/sampan.hpp>
#include <string>
#include <utility>

namespace sampan::test {

class CheckpointedRun {
 public:
  using Net = nn::Sequential<nn::Conv2d<2, 3, Window{.size = {1, 2}}>, nn::BatchNorm<3>, nn::Relu, nn::Flatten,
                             nn::Dropout, nn::Linear<12, 2>>;

  /// Makes `count` steps.
  void train(int count) {
    for (const std::int64_t last = step + count; step < last; ++step) {
      const auto [x, y] = *loader_.begin();
      opt_.minimize(cross_entropy(net(x), y));
    }
  }

  /// The weights, with the optimizer's averages in place of the live ones.
  Net averaged() {
    const auto scope = opt_.averaged();
    return net;
  }

  /// `later` goes with it, to show what the run should lead to.
  void save(const std::filesystem::path& path, const Net& later) const {
    io::save_checkpoint(path, net, opt_, loader_, io::named("step", step), io::named("note", note),
                        io::named("later", later));
  }
  void load(const std::filesystem::path& path, Net& later) {
    io::load_checkpoint(path, net, opt_, loader_, io::named("step", step), io::named("note", note),
                        io::named("later", later));
  }

  Net net;
  std::int64_t step = 0;
  std::string note;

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
};

}  // namespace sampan::test
