// From a single-shot detector's raw output to boxes.
#pragma once

#include <sampan/ops/softmax.hpp>
#include <sampan/vision/box_coding.hpp>
#include <sampan/vision/nms.hpp>
#include <vector>

namespace sampan::vision {

/// Decodes `locations` [images, priors, 4] and takes the softmax of `scores` [images, priors, classes] on their device,
/// then does as multiclass_nms. The boxes are normalised like the priors, and not clipped. Suppression runs on the
/// host, in float.
template <FloatingTensor Locations, FloatingTensor Scores, FloatingTensor Priors>
std::vector<std::vector<Detection>> detection_output(const Locations& locations, const Scores& scores,
                                                     const Priors& priors, const NmsOptions& options = {},
                                                     const BoxVariances& variances = {}) {
  detail::check_predictions("detection_output", locations, scores);
  detail::check_nms_options("detection_output", options);
  detail::check_score_threshold("detection_output", "score_threshold", options.score_threshold);
  const auto boxes = detail::apply_box_coding("detection_output", true, locations.detach(), priors, variances);
  // Widened first: 16-bit probabilities would tie.
  const auto probabilities = softmax(cast<Compute<detail::ElementOf<Scores>>>(scores.detach()));
  return detail::suppressed_detections(detail::floats_on_host(boxes), detail::floats_on_host(probabilities), options);
}

}  // namespace sampan::vision
