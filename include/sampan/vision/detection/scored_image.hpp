// What the detection metrics share: one image's detections and objects, checked and grouped by class.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <sampan/core/error.hpp>
#include <sampan/vision/detection/box.hpp>
#include <span>
#include <vector>

namespace sampan::detail {

struct BoxesOfClass {
  std::vector<vision::Detection> detections;  ///< best first; equal scores keep their order
  std::vector<vision::Object> objects;
};

std::size_t checked_class_count(const char* metric, Index classes);
void check_detection(const char* caller, const vision::Detection& detection, std::size_t classes);

std::map<std::size_t, BoxesOfClass> boxes_by_class(const char* metric, std::span<const vision::Detection> detections,
                                                   std::span<const vision::Object> objects, std::size_t classes);

/// Replaces each precision by the highest at that recall or beyond.
void raise_to_envelope(std::vector<double>& precisions);

/// NaN if none has a value.
double mean_over_classes(std::span<const std::optional<double>> values);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/detection/impl/scored_image.ipp>
#endif
