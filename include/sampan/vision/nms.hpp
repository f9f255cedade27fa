// Non-maximum suppression: of boxes that overlap, only the best stays. It runs on the host, in float.
#pragma once

#include <algorithm>
#include <cstddef>
#include <sampan/engine/functors/boxes.hpp>
#include <sampan/vision/box_coding.hpp>
#include <sampan/vision/detection/box.hpp>
#include <tuple>
#include <vector>

namespace sampan {
namespace vision {

/// A limit of -1 is none. The threshold is fixed: there is no adaptive one, as Paddle's `nms_eta` gives.
struct NmsOptions {
  double score_threshold = 0.01;  ///< a box needs a score above this
  double nms_threshold = 0.45;    ///< a box goes if its IoU with a kept one of its class is above this
  Index nms_top_k = 400;          ///< how many of each class's best boxes are considered
  Index keep_top_k = 200;         ///< how many of an image's best are returned
};

}  // namespace vision

namespace diagnostic {
struct NmsBoxes;
struct NmsScores;
}  // namespace diagnostic

namespace detail {

void check_nms_options(const char* operation, const vision::NmsOptions& options);

/// Scores can be on any scale, but with probabilities a threshold above 1 is a mistake.
void check_threshold_suits(const Array& scores, double threshold);

struct NmsCandidate {
  float score;
  Index label;
  Index box;

  /// Whether `a` has its turn after `b`.
  friend bool operator<(const NmsCandidate& a, const NmsCandidate& b) {
    return a.score != b.score ? a.score < b.score : std::tie(a.label, a.box) > std::tie(b.label, b.box);
  }
};

/// One image, in host memory.
struct NmsInput {
  Index count;
  Index classes;
  Index first_class;    ///< those below it are left out
  const float* boxes;   ///< [count, 4]
  const float* scores;  ///< [count, classes]
};

/// The boxes that stay, by class and then best first. A box's fate depends only on better ones, so all classes take
/// their turns in one order of scores, and the work stops once `keep_top_k` have stayed.
std::vector<std::vector<NmsCandidate>> nms_survivors(const NmsInput& in, const vision::NmsOptions& options);

/// For contiguous float arrays on the host.
std::vector<std::vector<vision::Detection>> suppressed_detections(const Array& boxes, const Array& scores,
                                                                  const vision::NmsOptions& options);

template <FloatingTensor X>
Array floats_on_host(const X& x) {
  return on_host<float>(x.device(), converted<float, ElementOf<X>>(x.device(), value_of(x).array));
}

}  // namespace detail

namespace vision {

/// For one class: the rows of `boxes` [count, 4] that stay, by descending `scores` [count], the earlier of equals
/// first. A box goes if its IoU with one that stays is above `nms_threshold`, if it is not finite, or if its score is
/// NaN or minus infinity.
template <FloatingTensor Boxes, FloatingTensor Scores>
std::vector<Index> non_max_suppression(const Boxes& boxes, const Scores& scores, double nms_threshold = 0.45) {
  detail::require_shapes<diagnostic::NmsBoxes, Shape<dyn, 4>, detail::ShapeOf<Boxes>>();
  detail::require_shapes<diagnostic::NmsScores, Shape<dyn>, detail::ShapeOf<Scores>>();
  const NmsOptions options{detail::lowest<double>, nms_threshold, -1, -1};
  detail::check_nms_options("non_max_suppression", options);
  const detail::Array corners = detail::floats_on_host(boxes);
  const detail::Array values = detail::floats_on_host(scores);
  if (corners.dims() != Dims{values.size(), 4}) {
    detail::fail<ShapeError>("non_max_suppression: got ", corners.dims(), " and ", values.dims(),
                             ", but it needs boxes [count, 4] and scores [count]");
  }
  const auto kept = detail::nms_survivors({values.size(), 1, 0, corners.data<float>(), values.data<float>()}, options);
  std::vector<Index> rows;
  for (const detail::NmsCandidate& each : kept[0]) rows.push_back(each.box);
  return rows;
}

/// Suppresses within each class but 0, the background, given corners [images, count, 4] and `scores` [images, count,
/// classes]. An image's detections come by ascending label, then by descending score. Ties favour the lower label, then
/// the earlier box. Boxes that are not finite and scores that are NaN are left out.
template <FloatingTensor Boxes, FloatingTensor Scores>
std::vector<std::vector<Detection>> multiclass_nms(const Boxes& boxes, const Scores& scores,
                                                   const NmsOptions& options = {}) {
  detail::check_predictions("multiclass_nms", boxes, scores);
  detail::check_nms_options("multiclass_nms", options);
  const detail::Array values = detail::floats_on_host(scores);
  detail::check_threshold_suits(values, options.score_threshold);
  return detail::suppressed_detections(detail::floats_on_host(boxes), values, options);
}

}  // namespace vision
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/nms.ipp>
#endif
