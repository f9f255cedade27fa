// The bodies of vision/detection/scored_image.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/vision/detection/scored_image.hpp>

namespace sampan::detail {

inline bool is_finite_box(const vision::Box& box) {
  return is_finite(box.xmin) && is_finite(box.ymin) && is_finite(box.xmax) && is_finite(box.ymax);
}

SAMPAN_BODY std::size_t checked_class_count(const char* metric, Index classes) {
  if (classes < 2) {
    fail<ValueError>(metric, ": needs at least 2 classes, since the background is one, but got ", classes);
  }
  return static_cast<std::size_t>(classes);
}

/// `Labelled` is an Object or a Detection.
template <class Labelled>
void check_labelled_box(const char* caller, const char* kind, const Labelled& given, std::size_t classes) {
  if (given.label < 1 || static_cast<std::size_t>(given.label) >= classes) {
    fail<ValueError>(caller, ": ", kind, " has the label ", given.label, ", but labels run from 1 to ",
                     static_cast<Index>(classes) - 1, " (0 is the background)");
  }
  if (!is_finite_box(given.box)) fail<ValueError>(caller, ": ", kind, " has a coordinate that is NaN or infinite");
}

SAMPAN_BODY void check_detection(const char* caller, const vision::Detection& detection, std::size_t classes) {
  check_labelled_box(caller, "a detection", detection, classes);
  if (!is_finite(detection.score)) fail<ValueError>(caller, ": a detection has the score ", detection.score);
}

SAMPAN_BODY std::map<std::size_t, BoxesOfClass> boxes_by_class(const char* metric,
                                                               std::span<const vision::Detection> detections,
                                                               std::span<const vision::Object> objects,
                                                               std::size_t classes) {
  std::map<std::size_t, BoxesOfClass> groups;
  for (const vision::Detection& detection : detections) {
    check_detection(metric, detection, classes);
    groups[static_cast<std::size_t>(detection.label)].detections.push_back(detection);
  }
  for (const vision::Object& object : objects) {
    check_labelled_box(metric, "an object", object, classes);
    groups[static_cast<std::size_t>(object.label)].objects.push_back(object);
  }
  for (auto& [label, group] : groups) {
    std::stable_sort(group.detections.begin(), group.detections.end(),
                     [](const vision::Detection& a, const vision::Detection& b) { return a.score > b.score; });
  }
  return groups;
}

SAMPAN_BODY void raise_to_envelope(std::vector<double>& precisions) {
  for (std::size_t at = precisions.size(); at > 1; --at) {
    precisions[at - 2] = std::max(precisions[at - 2], precisions[at - 1]);
  }
}

SAMPAN_BODY double mean_over_classes(std::span<const std::optional<double>> values) {
  double sum = 0;
  double count = 0;
  for (const std::optional<double>& value : values) {
    sum += value.value_or(0);
    count += value ? 1 : 0;
  }
  return count > 0 ? sum / count : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace sampan::detail
