// The types and the small classifier that the tests of the GPU's run time share, so that each is compiled once.
#pragma once

#include <cstdint>
#include <sampan/cuda.hpp>
#include <vector>

namespace sampan::test {

using GpuVector = Tensor<Shape<dyn>, float, Cuda>;
using GpuWeights = Parameter<Shape<dyn>, float, Cuda>;
template <class On>
using FeaturesOn = Tensor<Shape<dyn, 6>, float, On>;
template <class On>
using LabelsOn = Tensor<Shape<dyn>, std::int64_t, On>;

template <class On>
using ClassifierOn =
    nn::Sequential<nn::Linear<6, 8, On>, nn::BatchNorm<8, On>, nn::Relu, nn::Dropout, nn::Linear<8, 3, On>>;

/// Made without the random stream; `number` tells batches apart.
struct GpuBatch {
  GpuBatch(Index samples, Index number) {
    std::vector<float> features;
    std::vector<std::int64_t> labels;
    for (Index i = 0; i < samples * 6; ++i) features.push_back(static_cast<float>((i * i + 7 * number) % 23) / 11 - 1);
    for (Index i = 0; i < samples; ++i) labels.push_back((i + number) % 3);
    x = FeaturesOn<Cuda>(features);
    y = LabelsOn<Cuda>(labels);
  }

  FeaturesOn<Cuda> x;
  LabelsOn<Cuda> y;
};

/// A classifier with its optimizer. Calling it makes a step.
struct GpuTrainer {
  ClassifierOn<Cuda> net;
  optim::Optimizer<optim::Adam> opt{net, optim::Adam{.lr = 0.01}};

  Loss<float, Cuda> operator()(const FeaturesOn<Cuda>& x, const LabelsOn<Cuda>& y) {
    const auto loss = cross_entropy(net(x), y);
    opt.minimize(loss);
    return loss.detach();
  }
};

}  // namespace sampan::test
