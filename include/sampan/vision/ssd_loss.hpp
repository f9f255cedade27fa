// The loss of a single-shot detector (Liu et al., "SSD: Single Shot MultiBox Detector"), as Paddle computes it.
#pragma once

#include <cstdint>
#include <sampan/engine/functors/ssd_loss.hpp>
#include <sampan/tensor/loss.hpp>
#include <sampan/tensor/ragged.hpp>
#include <sampan/vision/box_coding.hpp>
#include <sampan/vision/matching.hpp>
#include <utility>

namespace sampan {
namespace vision {

/// Options of ssd_loss.
struct SsdLossOptions {
  double overlap_threshold = 0.5;  ///< as in MatchOptions
  double negative_ratio = 3;       ///< hard negatives for each positive of an image
  double location_weight = 1;
  double confidence_weight = 1;
  BoxVariances variances{};
};

}  // namespace vision

namespace detail {

void check_ssd_targets(Index images, const Lengths& boxes, const Lengths& labels);
void check_ssd_weights(const vision::SsdLossOptions& options);

namespace op {

/// Of the locations, the scores, the priors, and the true boxes and labels. The by-product is the number of positives.
/// One pass of cross-entropy serves both the positives and the ranking of the negatives. Its backward pass skips the
/// priors that were not chosen, which are nearly all.
template <Floating T, AnyDevice Device>
struct SsdLoss {
  using C = Compute<T>;
  using Result = ResultType<C, Device>;
  static constexpr const char* name = "ssd_loss";
  vision::SsdLossOptions options;
  Lengths lengths;  ///< each image's number of boxes
  SAMPAN_ATTRIBUTES(options.overlap_threshold, options.negative_ratio, options.location_weight,
                    options.confidence_weight, options.variances.x, options.variances.y, options.variances.width,
                    options.variances.height, lengths.offsets())

  static CrossEntropyInputs<T> classification(const Array& logits, const Array& targets) {
    return {targets.size(), logits.dims()[2], functor::ignored_prior, 0, logits.data<T>(), targets.data<std::int64_t>(),
            nullptr};
  }

  functor::LocationTerm<T> location(const Array& codes, const Array& priors, const Array& truths, const Array& offsets,
                                    const Array& matches) const {
    return {prior_coding<C>(priors, options.variances),
            static_cast<C>(options.location_weight),
            offsets.data<Index>(),
            truths.data<float>(),
            matches.data<std::int64_t>(),
            codes.data<T>()};
  }

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& locations = step.input(0);
    const Array& scores = step.input(1);
    const Array& priors = step.input(2);
    check_prior_count(name, locations.dims(), priors);
    check_ssd_weights(options);
    const Dims each = scores.dims().without(2);
    const Index count = each.product();
    const Index classes = scores.dims()[2];

    const Array truths = contiguous<float>(device, step.input(3));
    const Array labels = contiguous<std::int64_t>(device, step.input(4));
    launch(device, CheckTruths<float>{name, labels.size(), classes, truths.data<float>(), labels.data<std::int64_t>()});
    const Array offsets = index_array(device.memory(), lengths.offsets());
    const Array matches =
        prior_matches(name, device, priors, truths, offsets, {.overlap_threshold = options.overlap_threshold});
    const Array targets = allocate<std::int64_t>(device, each);
    launch(device, EachItem<functor::LabelPriors>{{each[1], classes, offsets.data<Index>(), labels.data<std::int64_t>(),
                                                   matches.data<std::int64_t>(), targets.data<std::int64_t>()},
                                                  count,
                                                  2});

    const Array logits = contiguous<T>(device, scores);
    const Array codes = contiguous<T>(device, locations);
    const Array entropies = allocate<C>(device, each);
    const Array weights = allocate<C>(device, each);
    launch(device, CrossEntropyForward<T>{classification(logits, targets), entropies.data<C>(), weights.data<C>()});
    const Array hard = hard_negative_mask<C>(name, device, entropies, matches, options.negative_ratio);
    const Array terms = allocate<C>(device, each);
    launch(device, EachItem<functor::SsdTerms<T>>{
                       {location(codes, priors, truths, offsets, matches), static_cast<C>(options.confidence_weight),
                        hard.data<std::uint8_t>(), entropies.data<C>(), targets.data<std::int64_t>(), terms.data<C>(),
                        weights.data<C>()},
                       count,
                       16});

    const Array positives = reduce<SumReducer, C>(device, weights, ~AxisSet{0}).reshaped({});
    const Array total = reduce<SumReducer, C>(device, terms, ~AxisSet{0}).reshaped({});
    step.keep({&codes, &priors, &truths, &offsets, &matches, &logits, &targets, &positives});
    step.give_by_product(positives);
    return map<C>(device, {}, functor::PerPositive{}, total, positives);
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& targets = step.kept(6);
    const Array dsum = map<C>(device, {}, functor::PerPositive{}, step.gradient(), step.kept(7));
    if (step.wants(0)) {
      Array dcodes = allocate<T>(device, step.dims(0));
      launch(device, EachItem<functor::SsdLocationGradient<T>>{
                         {location(step.kept(0), step.kept(1), step.kept(2), step.kept(3), step.kept(4)),
                          dsum.data<C>(), dcodes.data<T>()},
                         targets.size(),
                         8});
      step.give(0, std::move(dcodes));
    }
    if (step.wants(1)) {
      const functor::Affine<C> weighted{static_cast<C>(options.confidence_weight), 0};
      const Array dentropies = map<C>(device, targets.dims(), weighted, dsum);
      Array dlogits = allocate<T>(device, step.dims(1));
      launch(device,
             CrossEntropyBackward<T>{classification(step.kept(5), targets), dentropies.data<C>(), dlogits.data<T>()});
      step.give(1, std::move(dlogits));
    }
  }
};

}  // namespace op

}  // namespace detail

namespace vision {

/// (the cross-entropy of the positives and the hard negatives + the smooth L1 of the positives' codes) / positives,
/// over the whole batch. The number of positives is the loss's weight; if it is zero, so are the loss and its
/// gradients.
///
/// `locations` [images, priors, 4] are codes, and `scores` [images, priors, classes] are logits, class 0 being the
/// background. `priors` [priors, 4] and `boxes` are normalised corners, and `labels` are from 1. The loss is float for
/// 16-bit predictions, and NaN if any of them is.
///
/// Negatives are mined by their cross-entropy against the background, so an image without objects adds nothing. A label
/// out of range, or a box that is not finite, is a ValueError; on a GPU it comes at the next read, and no update is
/// applied. A captured step keeps each image's number of boxes, so pad all images to one count, with boxes that have no
/// area and any object's label.
template <FloatingTensor Locations, FloatingTensor Scores, FloatingTensor Priors>
auto ssd_loss(const Locations& locations, const Scores& scores, const Priors& priors,
              const Ragged<Shape<4>, float, detail::DeviceOf<Scores>>& boxes,
              const Ragged<Shape<>, std::int64_t, detail::DeviceOf<Scores>>& labels,
              const SsdLossOptions& options = {}) {
  using Device = detail::DeviceOf<Scores>;
  detail::require_same_kind<Locations, Scores>();
  detail::check_predictions("ssd_loss", locations, scores);
  detail::check_ssd_targets(scores.dims()[0], boxes.lengths(), labels.lengths());
  const detail::Value corners{detail::prior_array<Device>("ssd_loss", priors)};
  const detail::Value truths{detail::value_of(boxes.values()).array};
  detail::Array positives;
  const detail::Value mean = detail::apply(
      detail::op::SsdLoss<detail::ElementOf<Scores>, Device>{options, boxes.lengths()},
      {&detail::value_of(locations), &detail::value_of(scores), &corners, &truths, &detail::value_of(labels.values())},
      &positives);
  using C = Compute<detail::ElementOf<Scores>>;
  return Loss<C, Device>(detail::make_tensor<Shape<>, C, Device>(mean),
                         detail::make_tensor<Shape<>, C, Device>({positives}));
}

}  // namespace vision
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/ssd_loss.ipp>
#endif
