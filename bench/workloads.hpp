// The models that are timed. Each has a twin in peers/pytorch_workloads.py and its targets in compare.py.
#pragma once

#include <cstdint>
#include <sampan/sampan.hpp>
#include <string_view>
#include <tuple>
#include <vector>

namespace bench {

using namespace sampan;

inline Tensor<Shape<dyn>, std::int64_t> random_labels(Index count, int classes) {
  std::vector<std::int64_t> labels;
  for (const float draw : Tensor<Shape<dyn>>::rand({count}).to_vector())
    labels.push_back(static_cast<std::int64_t>(draw * classes));
  return Tensor<Shape<dyn>, std::int64_t>(labels);
}

/// The floating-point operations of a step, from one sample's multiply-adds in the forward pass. Backward costs twice
/// as much, except in the first layer, whose input needs no gradient. Convolutions count as direct.
constexpr Index step_flop(Index batch, Index first_layer, Index other_layers) {
  return 2 * batch * (2 * first_layer + 3 * other_layers);
}

struct Tiny {
  static constexpr std::string_view name = "tiny";
  static constexpr Index batch = 32;
  static constexpr Index flop = step_flop(batch, 16 * 64, 64 * 64 + 64 * 4);

  static auto model() {
    return nn::Sequential<nn::Linear<16, 64>, nn::Tanh, nn::Linear<64, 64>, nn::Tanh, nn::Linear<64, 4>>();
  }
  static auto optimizer(auto& model) { return optim::Optimizer{model, optim::Adam{}}; }
  static auto input() { return Tensor<Shape<dyn, 16>>::randn({batch, 16}); }
  static auto target() { return Tensor<Shape<dyn, 4>>::randn({batch, 4}); }
  static auto loss(const auto& output, const auto& target) { return mse_loss(output, target); }
};

struct TenClasses {
  static constexpr Index batch = 64;

  static auto optimizer(auto& model) { return optim::Optimizer{model, optim::Adam{}}; }
  static auto target() { return random_labels(batch, 10); }
  static auto loss(const auto& output, const auto& target) { return cross_entropy(output, target); }
};

struct Mlp : TenClasses {
  static constexpr std::string_view name = "mlp";
  static constexpr Index flop = step_flop(batch, 784 * 256, 256 * 128 + 128 * 10);

  static auto model() {
    return nn::Sequential<nn::Linear<784, 256>, nn::Relu, nn::Linear<256, 128>, nn::Relu, nn::Linear<128, 10>>();
  }
  static auto input() { return Tensor<Shape<dyn, 784>>::randn({batch, 784}); }
};

struct Cnn : TenClasses {
  static constexpr std::string_view name = "cnn";
  static constexpr Index flop = step_flop(batch, 28 * 28 * 9 * 32, 14 * 14 * 9 * 32 * 64 + 3136 * 128 + 128 * 10);
  static constexpr Window same_size{.size = 3, .padding = 1};

  static auto model() {
    return nn::Sequential{nn::Conv2d<1, 32, same_size>({.bias = false}),
                          nn::BatchNorm<32>{},
                          nn::Relu{},
                          nn::MaxPool2d<2>{},
                          nn::Conv2d<32, 64, same_size>({.bias = false}),
                          nn::BatchNorm<64>{},
                          nn::Relu{},
                          nn::MaxPool2d<2>{},
                          nn::Flatten{},
                          nn::Linear<3136, 128>{},
                          nn::Relu{},
                          nn::Linear<128, 10>{}};
  }
  static auto input() { return Tensor<Shape<dyn, 28, 28, 1>>::randn({batch, 28, 28, 1}); }
};

using Workloads = std::tuple<Tiny, Mlp, Cnn>;

}  // namespace bench
