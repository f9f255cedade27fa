// The bodies of vision/detection/box.hpp.
#pragma once

#include <sampan/core/error.hpp>
#include <sampan/core/exact_math.hpp>
#include <sampan/vision/detection/box.hpp>

namespace sampan::vision {

SAMPAN_BODY Box Box::clipped(double image_width, double image_height) const {
  return {std::clamp(xmin, 0.0, image_width), std::clamp(ymin, 0.0, image_height), std::clamp(xmax, 0.0, image_width),
          std::clamp(ymax, 0.0, image_height)};
}

SAMPAN_BODY Box intersection(const Box& a, const Box& b) {
  return {std::max(a.xmin, b.xmin), std::max(a.ymin, b.ymin), std::min(a.xmax, b.xmax), std::min(a.ymax, b.ymax)};
}

SAMPAN_BODY double iou(const Box& a, const Box& b) {
  const double shared = intersection(a, b).area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

SAMPAN_BODY std::vector<Detection> in_pixels(std::span<const Detection> normalised, Index width, Index height) {
  std::vector<Detection> detections(normalised.begin(), normalised.end());
  for (Detection& each : detections) {
    each.box = each.box.clipped(1, 1).scaled(static_cast<double>(width), static_cast<double>(height));
  }
  return detections;
}

}  // namespace sampan::vision

namespace sampan::detail {

SAMPAN_BODY void check_score_threshold(const char* operation, const char* option, double threshold) {
  if (is_within(threshold, 0.0, 1.0)) return;
  fail<ValueError>(operation, ": ", option, " is ", threshold, ", but scores are from 0 to 1; write 0.3 for 30%");
}

}  // namespace sampan::detail
