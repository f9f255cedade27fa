// MobileNet-v1 (Howard and others, 2017), with the names that timm gives its weights.
#pragma once

#include <optional>
#include <sampan/models/ssd/conv_norm.hpp>
#include <sampan/ops/pool.hpp>
#include <sampan/tensor/hidden_setting.hpp>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace sampan {
namespace models {

/// Options of a MobileNetV1.
///
/// timm's weights need Rectifier::relu6, and Paddle's need ReLU. The tensors do not tell which, so files record the
/// choice. A network that states none uses ReLU, and refuses a file that records ReLU6, or a bare MobileNet's that
/// records nothing. A stated rectifier is used with any file.
struct MobileNetOptions {
  double width = 1;  ///< multiplies every channel count, which is then rounded down
  Rectifier rectifier = Rectifier::unstated;
  Index classes = 0;       ///< of the classifier; with none it is only a backbone
  Index feature_maps = 2;  ///< of how many of the five stages, counted from the last, `feature_maps` gives the outputs

  /// Whether they make the same network.
  friend bool operator==(const MobileNetOptions& a, const MobileNetOptions& b) {
    return a.width == b.width && (a.rectifier == Rectifier::relu6) == (b.rectifier == Rectifier::relu6) &&
           a.classes == b.classes && a.feature_maps == b.feature_maps;
  }
};

}  // namespace models

namespace detail {

inline constexpr std::string_view mobilenet_rectifier_key = "mobilenet.rectifier";

template <Index Stride, AnyDevice Device, Floating P>
struct SeparableBlock {
  SeparableBlock(Index in, Index out)
      : conv_dw(conv_before_norm<decltype(conv_dw)>(in, in, in)),
        bn1(in),
        conv_pw(conv_before_norm<decltype(conv_pw)>(in, out)),
        bn2(out) {}

  template <Floating T>
  void advance(ConvNormChain<T, Device>& x, bool is_read) const {
    x.apply(conv_dw, bn1);
    x.apply(conv_pw, bn2, is_read);
  }

  Conv3x3<Stride, Device, P> conv_dw;
  nn::BatchNorm<dyn, Device, P> bn1;
  Conv1x1<Device, P> conv_pw;
  nn::BatchNorm<dyn, Device, P> bn2;
  SAMPAN_MEMBERS(conv_dw, bn1, conv_pw, bn2)
};

/// The blocks that work at one resolution. They are numbered from 0, though the first has a type of its own.
template <Index Stride, AnyDevice Device, Floating P>
struct MobileNetStage {
  MobileNetStage(Index in, Index out, Index blocks) : channels(out), first(in, out) {
    rest.reserve(static_cast<std::size_t>(blocks - 1));
    while (std::ssize(rest) < blocks - 1) rest.emplace_back(out, out);
  }

  template <Floating T>
  void advance(ConvNormChain<T, Device>& x, bool is_read) const {
    first.advance(x, is_read && rest.empty());
    for (const auto& block : rest) block.advance(x, is_read && &block == &rest.back());
  }

  SAMPAN_MEMBERS()
  static void sampan_named_members(auto& self, const auto& visit) {
    visit("0", self.first);
    for (std::size_t block = 0; block < self.rest.size(); ++block) visit(text(block + 1), self.rest[block]);
  }

  Index channels;
  SeparableBlock<Stride, Device, P> first;
  std::vector<SeparableBlock<1, Device, P>> rest;
};

}  // namespace detail

namespace models {

/// A 3x3 convolution and 13 depthwise-separable blocks in five stages, whose outputs have strides of 2 to 32. Images
/// are [batch, height, width, 3], of any size.
template <AnyDevice Device = Cpu, Floating P = float>
class MobileNetV1 {
  template <Index Stride>
  using Stage = detail::MobileNetStage<Stride, Device, P>;

 public:
  static constexpr Index stages = 5;

  detail::Conv3x3<2, Device, P> conv_stem;
  nn::BatchNorm<dyn, Device, P> bn1;
  std::tuple<Stage<1>, Stage<2>, Stage<2>, Stage<2>, Stage<2>> blocks;
  std::optional<nn::Linear<dyn, dyn, Device, P>> classifier;
  SAMPAN_MEMBERS(conv_stem, bn1, blocks, classifier)

  explicit MobileNetV1(const MobileNetOptions& options = {})
      : conv_stem(detail::conv_before_norm<decltype(conv_stem)>(3, detail::widened(32, options.width))),
        bn1(detail::widened(32, options.width)),
        // Braces make the stages draw their initial values in order.
        blocks{stage<1>(32, 1, options), stage<2>(64, 2, options), stage<2>(128, 2, options), stage<2>(256, 6, options),
               stage<2>(512, 2, options)},
        options_(options) {
    if (options.feature_maps < 1 || options.feature_maps > stages || options.classes < 0) {
      detail::fail<ValueError>("MobileNetV1: needs 1 to ", stages, " feature maps and no negative classes, but got ",
                               options.feature_maps, " and ", options.classes);
    }
    if (options.classes > 0) classifier.emplace(std::get<stages - 1>(blocks).channels, options.classes);
  }

  const MobileNetOptions& options() const { return options_; }

  detail::HiddenSetting sampan_hidden_setting() const {
    return {.key = detail::mobilenet_rectifier_key,
            .value = options_.rectifier == Rectifier::relu6 ? "relu6" : "relu",
            .is_stated = options_.rectifier != Rectifier::unstated,
            .foreign_tensor = "conv_stem.weight",
            .remedy =
                "state it in MobileNetV1's options, as `.rectifier = models::Rectifier::relu6` for timm's weights, or "
                "`relu`"};
  }

  /// The logits, [batch, classes].
  template <FloatingTensor X>
  Tensor<Shape<dyn, dyn>, detail::ElementOf<X>, Device> operator()(const X& images) const {
    if (!classifier) detail::fail<ValueError>("MobileNetV1: it has no classifier; give it `classes` in its options");
    return (*classifier)(global_avg_pool2d(feature_maps(images).back()));
  }

  /// From the finest to the coarsest.
  template <FloatingTensor X>
  std::vector<FeatureMap<detail::ElementOf<X>, Device>> feature_maps(const X& images) const {
    using Map = FeatureMap<detail::ElementOf<X>, Device>;
    detail::require_extent<diagnostic::Conv2dInputChannels, 3, detail::extent_of<detail::ShapeOf<X>, -1>>();
    detail::ConvNormChain x{Map(images), options_.rectifier};
    x.apply(conv_stem, bn1);
    std::vector<Map> maps;
    Index remaining = stages;
    const auto run = [&](const auto& each) {
      const bool is_read = remaining-- <= options_.feature_maps;
      each.advance(x, is_read);
      if (is_read) maps.push_back(x.result());
    };
    std::apply([&](const auto&... each) { (run(each), ...); }, blocks);
    return maps;
  }

  std::vector<Index> feature_channels() const {
    const auto all = std::apply([](const auto&... each) { return std::vector<Index>{each.channels...}; }, blocks);
    return {all.end() - options_.feature_maps, all.end()};
  }

 private:
  /// Each doubles the channels.
  template <Index Stride>
  static Stage<Stride> stage(Index in, Index count, const MobileNetOptions& options) {
    return {detail::widened(in, options.width), detail::widened(2 * in, options.width), count};
  }

  MobileNetOptions options_;
};

}  // namespace models
}  // namespace sampan
