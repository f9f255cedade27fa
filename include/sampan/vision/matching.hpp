// Which priors learn from which object, and which learn the background.
#pragma once

#include <cstdint>
#include <sampan/core/exact_math.hpp>
#include <sampan/engine/cpu/detection.hpp>
#include <sampan/ops/take_rows.hpp>
#include <sampan/tensor/ragged.hpp>
#include <sampan/vision/box_coding.hpp>

namespace sampan {
namespace vision {

/// How priors are matched to objects.
struct MatchOptions {
  double overlap_threshold = 0.5;  ///< the least IoU at which a prior that was left free takes its best box
  bool per_prediction = true;      ///< without it, only the bipartite step runs
};

}  // namespace vision

namespace diagnostic {
struct LossOfEachPrior;
}

namespace detail {

/// int64 [images, priors]. `offsets` are those of the truths' Lengths, on the device.
template <AnyDevice Device>
Array prior_matches(const char* operation, Device device, const Array& priors, const Array& truths,
                    const Array& offsets, const vision::MatchOptions& options) {
  const auto threshold = convert<float>(options.overlap_threshold);
  if (!is_within(threshold, 0, 1) || threshold == 0) {
    fail<ValueError>(operation, ": overlap_threshold must be above 0 and at most 1, but it is ",
                     options.overlap_threshold);
  }
  const Index images = offsets.size() - 1;
  Array matches = allocate<std::int64_t>(device, {images, priors.dims()[0]});
  launch(device, MatchPriors<float>{images, priors.dims()[0], truths.dims()[0],
                                    options.per_prediction ? threshold : highest<float>, offsets.data<Index>(),
                                    truths.data<float>(), priors.data<float>(), matches.data<std::int64_t>()});
  return matches;
}

/// bool [images, priors].
template <std::floating_point C, AnyDevice Device>
Array hard_negative_mask(const char* operation, Device device, const Array& losses, const Array& matches,
                         double ratio) {
  if (!(is_finite(ratio) && ratio >= 0))
    fail<ValueError>(operation, ": negative_ratio must be finite and not negative, but it is ", ratio);
  Array chosen = allocate<bool>(device, matches.dims());
  launch(device, MineNegatives<C>{matches.dims()[0], matches.dims()[1], ratio, matches.data<std::int64_t>(),
                                  losses.data<C>(), chosen.data<std::uint8_t>()});
  return chosen;
}

}  // namespace detail

namespace vision {

/// For each image and prior, the place of its box among that image's `boxes`, or -1. First the free box and the free
/// prior of the largest IoU are paired, again and again while that is at least 1e-6; ties go to the lowest prior, then
/// the lowest box. Each prior that is left then takes its best box, the lowest of equals, if the IoU is high enough.
/// A box without area matches nothing, and one that is not finite is an error.
///
/// IoUs are rounded so that devices break near ties alike. On a GPU one thread does an image's first step, so hundreds
/// of nearly identical boxes in one image are slow.
template <FloatingTensor Priors, AnyDevice Device>
Tensor<Shape<dyn, dyn>, std::int64_t, Device> match_priors(const Priors& priors,
                                                           const Ragged<Shape<4>, float, Device>& boxes,
                                                           const MatchOptions& options = {}) {
  const detail::Array corners = detail::prior_array<Device>("match_priors", priors);
  const detail::Array& given = detail::value_of(boxes.values()).array;
  const auto device = detail::device_of<Device>("match_priors", corners, given);
  const detail::Array truths = detail::contiguous<float>(device, given);
  launch(device, detail::CheckTruths<float>{"match_priors", truths.dims()[0], 0, truths.data<float>(), nullptr});
  const detail::Array offsets = detail::index_array(device.memory(), boxes.lengths().offsets());
  return detail::make_tensor<Shape<dyn, dyn>, std::int64_t, Device>(
      {detail::prior_matches("match_priors", device, corners, truths, offsets, options)});
}

/// Marks, in each image, the unmatched priors of the largest `losses` [images, priors]: floor(negative_ratio * its
/// matched priors) of them, or all if there are fewer. NaN counts as infinity, and ties go to the lowest prior.
/// This is Paddle's `max_negative`, the only kind of mining here.
template <FloatingTensor X>
Tensor<Shape<dyn, dyn>, bool, detail::DeviceOf<X>> mine_hard_negatives(
    const X& losses, const Tensor<Shape<dyn, dyn>, std::int64_t, detail::DeviceOf<X>>& matches,
    double negative_ratio = 3) {
  using C = Compute<detail::ElementOf<X>>;
  using Device = detail::DeviceOf<X>;
  detail::require_shapes<diagnostic::LossOfEachPrior, Shape<dyn, dyn>, detail::ShapeOf<X>>();
  const detail::Array& values = detail::value_of(losses).array;
  const detail::Array& places = detail::value_of(matches).array;
  const auto device = detail::device_of<Device>("mine_hard_negatives", values, places);
  if (values.dims() != places.dims()) {
    detail::fail<ShapeError>("mine_hard_negatives: the losses are ", values.dims(), " but the matches are ",
                             places.dims(), "; both must be [images, priors]");
  }
  return detail::make_tensor<Shape<dyn, dyn>, bool, Device>({detail::hard_negative_mask<C>(
      "mine_hard_negatives", device, detail::converted<C, detail::ElementOf<X>>(device, values),
      detail::contiguous<std::int64_t>(device, places), negative_ratio)});
}

}  // namespace vision
}  // namespace sampan
