// The models that are timed. Each has a twin in peers/pytorch_workloads.py and its targets in compare.py.
#pragma once

#include <cstdint>
#include <sampan/sampan.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "measure.hpp"

namespace bench {

using namespace sampan;

template <class Device>
Tensor<Shape<dyn>, std::int64_t, Device> random_labels(Index count, int classes) {
  std::vector<std::int64_t> labels;
  for (const float draw : Tensor<Shape<dyn>>::rand({count}).to_vector())
    labels.push_back(static_cast<std::int64_t>(draw * classes));
  return Tensor<Shape<dyn>, std::int64_t, Device>(labels);
}

/// The floating-point operations of a step, from one sample's multiply-adds in the forward pass. Backward costs twice
/// as much, except in the first layer, whose input needs no gradient. Convolutions count as direct.
constexpr Index step_flop(Index batch, Index first_layer, Index other_layers) {
  return 2 * batch * (2 * first_layer + 3 * other_layers);
}

template <class Device>
struct Tiny {
  static constexpr std::string_view name = "tiny";
  static constexpr Index batch = 32;
  static constexpr Index flop = step_flop(batch, 16 * 64, 64 * 64 + 64 * 4);

  static auto model() {
    return nn::Sequential<nn::Linear<16, 64, Device>, nn::Tanh, nn::Linear<64, 64, Device>, nn::Tanh,
                          nn::Linear<64, 4, Device>>();
  }
  static auto optimizer(auto& model) { return optim::Optimizer{model, optim::Adam{}}; }
  static auto input() { return Tensor<Shape<dyn, 16>, float, Device>::randn({batch, 16}); }
  static auto target() { return Tensor<Shape<dyn, 4>, float, Device>::randn({batch, 4}); }
  static auto loss(const auto& output, const auto& target) { return mse_loss(output, target); }
};

template <class Device>
struct TenClasses {
  static constexpr Index batch = 64;

  static auto optimizer(auto& model) { return optim::Optimizer{model, optim::Adam{}}; }
  static auto target() { return random_labels<Device>(batch, 10); }
  static auto loss(const auto& output, const auto& target) { return cross_entropy(output, target); }
};

template <class Device>
struct Mlp : TenClasses<Device> {
  using TenClasses<Device>::batch;

  static constexpr std::string_view name = "mlp";
  static constexpr Index flop = step_flop(batch, 784 * 256, 256 * 128 + 128 * 10);

  static auto model() {
    return nn::Sequential<nn::Linear<784, 256, Device>, nn::Relu, nn::Linear<256, 128, Device>, nn::Relu,
                          nn::Linear<128, 10, Device>>();
  }
  static auto input() { return Tensor<Shape<dyn, 784>, float, Device>::randn({batch, 784}); }
};

template <class Device>
struct Cnn : TenClasses<Device> {
  using TenClasses<Device>::batch;

  static constexpr std::string_view name = "cnn";
  static constexpr Index flop = step_flop(batch, 28 * 28 * 9 * 32, 14 * 14 * 9 * 32 * 64 + 3136 * 128 + 128 * 10);
  static constexpr Window same_size{.size = 3, .padding = 1};

  static auto model() {
    return nn::Sequential{nn::Conv2d<1, 32, same_size, Device>({.bias = false}),
                          nn::BatchNorm<32, Device>{},
                          nn::Relu{},
                          nn::MaxPool2d<2>{},
                          nn::Conv2d<32, 64, same_size, Device>({.bias = false}),
                          nn::BatchNorm<64, Device>{},
                          nn::Relu{},
                          nn::MaxPool2d<2>{},
                          nn::Flatten{},
                          nn::Linear<3136, 128, Device>{},
                          nn::Relu{},
                          nn::Linear<128, 10, Device>{}};
  }
  static auto input() { return Tensor<Shape<dyn, 28, 28, 1>, float, Device>::randn({batch, 28, 28, 1}); }
};

/// Calls `visit(Workload{})` for the workload of this name.
template <class Device, class Visit>
void with_workload(const std::string& name, const Visit& visit) {
  const auto any_of = [&](auto... workloads) { return ((name == workloads.name && (visit(workloads), true)) || ...); };
  if (!any_of(Tiny<Device>{}, Mlp<Device>{}, Cnn<Device>{}))
    throw UsageError("there is no workload named '" + name + "'");
}

}  // namespace bench
