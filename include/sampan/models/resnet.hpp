// ResNet-18 (He, Zhang, Ren and Sun, 2016), with the names that torchvision and timm give its parameters.
#pragma once

#include <array>
#include <optional>
#include <sampan/models/conv_norm.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/pool.hpp>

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

/// Images [batch, height, width, 3] of any size to logits. It is also a backbone for Ssd.
template <AnyDevice Device = Cpu, Floating P = float>
struct ResNet18 {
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

  /// With no classes it has no `fc`, as a backbone needs none.
  explicit ResNet18(Index classes = 1000) {
    if (classes != 0) fc.emplace(512, classes);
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

  /// Those of the last two stages, at a 16th and a 32nd of the images' size.
  template <FloatingTensor X>
  auto feature_maps(const X& images) const {
    detail::require_extent<diagnostic::Conv2dInputChannels, 3, detail::extent_of<detail::ShapeOf<X>, -1>>();
    FeatureMap<detail::ElementOf<X>, Device> x = images;
    x = max_pool2d<Window{.size = 3, .stride = 2, .padding = 1}>(nn::chain(x, conv1, bn1, nn::Relu{}));
    x = layer3(layer2(layer1(x)));
    return std::array{x, layer4(x)};
  }
  static std::array<Index, 2> feature_channels() { return {256, 512}; }
};

}  // namespace sampan::models
