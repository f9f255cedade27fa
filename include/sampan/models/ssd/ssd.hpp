// The Single Shot Detector (Liu and others, 2016), over any backbone.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <sampan/models/ssd/conv_norm.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/join.hpp>
#include <sampan/vision/detection_output.hpp>
#include <sampan/vision/priors.hpp>
#include <sampan/vision/ssd_loss.hpp>
#include <utility>
#include <vector>

namespace sampan {
namespace models {

/// A module whose `feature_maps(images)` gives a range of [batch, height, width, channels] tensors from the finest to
/// the coarsest, and whose `feature_channels()` gives a range of their channel counts. A detector on such a backbone
/// has an empty `mobilenet` in its settings, and loads with `Detector<Cpu, MyBackbone>::load(path, MyBackbone{})`.
template <class B, class Device = Cpu, class P = float>
concept FeatureBackbone = Module<B> && requires(const B& backbone, const FeatureMap<P, Device>& images) {
  { *std::begin(backbone.feature_maps(images)) } -> std::convertible_to<FeatureMap<P, Device>>;
  { *std::begin(backbone.feature_channels()) } -> std::convertible_to<Index>;
};

/// A further feature map of half the size: a 1x1 convolution to `middle` channels, and a 3x3 one to `out`.
struct SsdExtra {
  Index middle;
  Index out;

  friend bool operator==(const SsdExtra&, const SsdExtra&) = default;
};

/// MobileNet-SSD's four, under a width factor.
std::vector<SsdExtra> ssd_extras(double width = 1);

/// The sizes of `count` feature maps that begin at `stride`, a power of two, in a network whose strided layers round
/// up.
std::vector<Size2d> ssd_grids(Size2d input, Index stride = 16, Index count = 6);

/// Options of an Ssd.
struct SsdOptions {
  Index classes = 0;  ///< with the background; it must be given
  /// One list for each of the backbone's maps, and then one for each extra.
  std::vector<vision::PriorShapes> priors = vision::mobilenet_ssd_priors();
  std::vector<SsdExtra> extras = ssd_extras();

  friend bool operator==(const SsdOptions&, const SsdOptions&) = default;
};

/// Priors are listed by map, row, column and shape.
template <Floating T = float, AnyDevice Device = Cpu>
struct SsdOutput {
  Tensor<Shape<dyn, dyn, 4>, T, Device> locations;  ///< [batch, priors, 4]: offsets from the priors
  Tensor<Shape<dyn, dyn, dyn>, T, Device> scores;   ///< [batch, priors, classes]: logits
  std::vector<Size2d> grids;                        ///< the sizes of the feature maps
};

}  // namespace models

namespace detail {

template <AnyDevice Device, Floating P>
struct SsdExtraBlock {
  SsdExtraBlock(Index in, const models::SsdExtra& channels)
      : conv1(conv_before_norm<decltype(conv1)>(in, channels.middle)),
        bn1(channels.middle),
        conv2(conv_before_norm<decltype(conv2)>(channels.middle, channels.out)),
        bn2(channels.out) {}

  template <Floating T>
  models::FeatureMap<T, Device> operator()(const models::FeatureMap<T, Device>& x) const {
    ConvNormChain chain(x, models::Rectifier::relu);
    chain.apply(conv1, bn1);
    chain.apply(conv2, bn2, true);
    return chain.result();
  }

  Conv1x1<Device, P> conv1;
  nn::BatchNorm<dyn, Device, P> bn1;
  Conv3x3<2, Device, P> conv2;
  nn::BatchNorm<dyn, Device, P> bn2;
  SAMPAN_MEMBERS(conv1, bn1, conv2, bn2)
};

template <AnyDevice Device, Floating P>
struct SsdHead {
  SsdHead(Index in, Index shapes, Index classes) : location(in, 4 * shapes), score(in, classes * shapes) {
    for (Conv1x1<Device, P>* conv : {&location, &score}) {
      nn::init::kaiming_normal(conv->weight);
      nn::init::constant(conv->bias, 0);
    }
  }

  Conv1x1<Device, P> location;
  Conv1x1<Device, P> score;
  SAMPAN_MEMBERS(location, score)
};

}  // namespace detail

namespace models {

/// Extra blocks follow the backbone's last map, and two 1x1 convolutions on each map predict the priors' offsets and
/// classes. Images are [batch, height, width, 3], of any size: the priors follow it.
template <class Backbone, AnyDevice Device = Cpu, Floating P = float>
  requires FeatureBackbone<Backbone, Device, P>
class Ssd {
 public:
  Backbone backbone;
  std::vector<detail::SsdExtraBlock<Device, P>> extras;
  std::vector<detail::SsdHead<Device, P>> heads;
  SAMPAN_MEMBERS(backbone, extras, heads)

  explicit Ssd(Backbone features, SsdOptions options = {})
      : backbone(std::move(features)), options_(std::move(options)) {
    const auto given = backbone.feature_channels();
    std::vector<Index> channels(std::begin(given), std::end(given));
    check_options(channels.size());
    for (const SsdExtra& extra : options_.extras) {
      extras.emplace_back(channels.back(), extra);
      channels.push_back(extra.out);
    }
    for (std::size_t map = 0; map < channels.size(); ++map) {
      heads.emplace_back(channels[map], std::ssize(options_.priors[map]), options_.classes);
    }
  }

  const SsdOptions& options() const { return options_; }
  bool training() const { return training_; }
  void set_training(bool training) { training_ = training; }
  Device device() const { return heads.front().score.weight.device(); }

  template <FloatingTensor X>
  SsdOutput<detail::ElementOf<X>, Device> operator()(const X& images) const {
    using T = detail::ElementOf<X>;
    const auto given = backbone.feature_maps(images);
    std::vector<FeatureMap<T, Device>> maps(std::begin(given), std::end(given));
    if (maps.size() + extras.size() != heads.size()) {
      detail::fail<ShapeError>("Ssd: the backbone gave ", maps.size(), " feature maps, but its feature_channels lists ",
                               heads.size() - extras.size());
    }
    for (const auto& extra : extras) maps.push_back(extra(maps.back()));

    SsdOutput<T, Device> output;
    std::vector<decltype(output.scores)> locations;
    std::vector<decltype(output.scores)> scores;
    for (std::size_t map = 0; map < maps.size(); ++map) {
      const Dims& dims = maps[map].dims();
      const Index priors = dims[1] * dims[2] * std::ssize(options_.priors[map]);
      using Rows = Shape<dyn, dyn, dyn>;
      locations.push_back(reshape<Rows>(heads[map].location(maps[map]), {dims[0], priors, 4}));
      scores.push_back(reshape<Rows>(heads[map].score(maps[map]), {dims[0], priors, options_.classes}));
      output.grids.emplace_back(dims[1], dims[2]);
    }
    output.locations = decltype(output.locations)(concat<1>(locations));
    output.scores = concat<1>(scores);
    return output;
  }

  /// The boxes that `output` is relative to, as normalised corners on its device.
  template <Floating T>
  Tensor<Shape<dyn, 4>, float, Device> priors(const SsdOutput<T, Device>& output) const {
    return to_device(vision::prior_boxes(options_.priors, output.grids), output.scores.device());
  }

  /// `boxes` are normalised corners, and `labels` count from 1.
  template <FloatingTensor X>
  auto loss(const X& images, const Ragged<Shape<4>, float, Device>& boxes,
            const Ragged<Shape<>, std::int64_t, Device>& labels, const vision::SsdLossOptions& options = {}) const {
    if (options.variances != vision::BoxVariances{}) {
      detail::fail<ValueError>("Ssd: detect decodes with the usual variances, so the loss takes no others");
    }
    const auto output = (*this)(images);
    return vision::ssd_loss(output.locations, output.scores, priors(output), boxes, labels, options);
  }

  /// Each image's detections, as normalised corners that may reach past it. It needs eval mode.
  template <FloatingTensor X>
  std::vector<std::vector<vision::Detection>> detect(const X& images, const vision::NmsOptions& options = {}) const {
    if (training_) {
      detail::fail<ValueError>(
          "Ssd: in training mode, detecting would change batch norm's statistics; call nn::eval(net) first");
    }
    const NoGrad no_grad;
    const auto output = (*this)(images);
    return vision::detection_output(output.locations, output.scores, priors(output), options);
  }

 private:
  void check_options(std::size_t backbone_maps) const {
    if (options_.classes < 2) {
      detail::fail<ValueError>("Ssd: needs at least 2 classes, with the background, but got ", options_.classes);
    }
    if (backbone_maps == 0 || options_.priors.size() != backbone_maps + options_.extras.size()) {
      detail::fail<ValueError>("Ssd: needs a list of priors for each of the backbone's ", backbone_maps,
                               " feature maps and the ", options_.extras.size(), " extras, but got ",
                               options_.priors.size());
    }
    // Refuses bad shapes now, and not at the first step.
    vision::prior_boxes(options_.priors, std::vector<Size2d>(options_.priors.size(), 1));
  }

  SsdOptions options_;
  bool training_ = true;
};

}  // namespace models
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/models/ssd/impl/ssd.ipp>
#endif
