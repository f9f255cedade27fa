// ResNet-18 (He, Zhang, Ren and Sun, 2016), with the names that torchvision and timm give its parameters.
#pragma once
#include <sampan/core/begin_header.inc>

#include <array>
#include <optional>
#include <sampan/models/ssd/conv_norm.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/pool.hpp>
#include <vector>

namespace sampan::models {

/// Two 3x3 convolutions, added to their input. Where the size changes, that goes through a 1x1 convolution.
template <Index Stride, AnyDevice Device = Cpu, Floating P = float>
struct ResidualBlock {
  using Norm = nn::BatchNorm<dyn, Device, P>;
  using Shortcut = nn::Conv2d<dyn, dyn, Window{.size = 1, .stride = Stride}, Device, P>;

  nn::Conv2d<dyn, dyn, Window{.size = 3, .stride = Stride, .padding = 1}, Device, P> conv1;
  Norm bn1;
  nn::Conv2d<dyn, dyn, Window{.size = 3, .stride = 1, .padding = 1}, Device, P> conv2;
  Norm bn2;
  std::optional<nn::Sequential<Shortcut, Norm>> downsample;
  SAMPAN_MEMBERS(conv1, bn1, conv2, bn2, downsample)

  ResidualBlock(Index in, Index out)
      : conv1(detail::conv_before_norm<decltype(conv1)>(in, out)),
        bn1(out),
        conv2(detail::conv_before_norm<decltype(conv2)>(out, out)),
        bn2(out) {
    if (Stride != 1 || in != out) downsample.emplace(detail::conv_before_norm<Shortcut>(in, out), Norm(out));
  }

  template <Floating T>
  FeatureMap<T, Device> operator()(const FeatureMap<T, Device>& x) const {
    const auto branch = nn::chain(x, conv1, bn1, nn::Relu{}, conv2, bn2);
    return relu(branch + (downsample ? (*downsample)(x) : x));
  }
};

/// Options of a ResNet18.
struct ResNetOptions {
  Index classes = 1000;    ///< with none it has no `fc`, as a backbone needs none
  Index feature_maps = 2;  ///< how many of the last stages give one: 1 to 4
};

/// Images [batch, height, width, 3] of any size to logits. It is also a backbone for Ssd.
template <AnyDevice Device = Cpu, Floating P = float>
class ResNet18 {
 public:
  template <Index Stride>
  using Stage = nn::Sequential<ResidualBlock<Stride, Device, P>, ResidualBlock<1, Device, P>>;

  nn::Conv2d<dyn, dyn, Window{.size = 7, .stride = 2, .padding = 3}, Device, P> conv1 =
      detail::conv_before_norm<decltype(conv1)>(3, 64);
  nn::BatchNorm<dyn, Device, P> bn1{64};
  Stage<1> layer1{{64, 64}, {64, 64}};
  Stage<2> layer2{{64, 128}, {128, 128}};
  Stage<2> layer3{{128, 256}, {256, 256}};
  Stage<2> layer4{{256, 512}, {512, 512}};
  std::optional<nn::Linear<512, dyn, Device, P>> fc;
  SAMPAN_MEMBERS(conv1, bn1, layer1, layer2, layer3, layer4, fc)

  explicit ResNet18(ResNetOptions options = {}) : maps_(options.feature_maps) {
    if (maps_ < 1 || maps_ > 4) detail::fail<ValueError>("ResNet18: has 1 to 4 feature maps, but got ", maps_);
    if (options.classes != 0) fc.emplace(512, options.classes);
  }

  template <FloatingTensor X>
  auto operator()(const X& images) const {
    if (!fc) detail::fail<ValueError>("ResNet18: it was made with no classes, so it has only features");
    return (*fc)(features(images));
  }

  /// [batch, 512]
  template <FloatingTensor X>
  auto features(const X& images) const {
    return global_avg_pool2d(feature_maps(images).back());
  }

  /// Each has half the size of the one before it, and the last a 32nd of the images'.
  template <FloatingTensor X>
  auto feature_maps(const X& images) const {
    detail::require_extent<diagnostic::Conv2dInputChannels, 3, detail::extent_of<detail::ShapeOf<X>, -1>>();
    FeatureMap<detail::ElementOf<X>, Device> x = images;
    x = max_pool2d<Window{.size = 3, .stride = 2, .padding = 1}>(nn::chain(x, conv1, bn1, nn::Relu{}));
    std::vector<decltype(x)> maps;
    const auto run = [&](const auto& stage, Index from_the_end) {
      x = stage(x);
      if (from_the_end <= maps_) maps.push_back(x);
    };
    run(layer1, 4);
    run(layer2, 3);
    run(layer3, 2);
    run(layer4, 1);
    return maps;
  }
  std::vector<Index> feature_channels() const {
    constexpr std::array<Index, 4> all{64, 128, 256, 512};
    return {all.end() - maps_, all.end()};
  }

 private:
  Index maps_;
};

}  // namespace sampan::models

#include <sampan/core/end_header.inc>
