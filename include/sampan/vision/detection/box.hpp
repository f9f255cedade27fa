// Boxes, and what people and detectors say is in them.
#pragma once

#include <algorithm>
#include <optional>
#include <sampan/core/config.hpp>
#include <span>
#include <vector>

namespace sampan::vision {

/// A rectangle in continuous coordinates: a whole image is (0, 0, width, height), or (0, 0, 1, 1) when normalised.
struct Box {
  double xmin = 0;
  double ymin = 0;
  double xmax = 0;
  double ymax = 0;

  double width() const { return xmax - xmin; }
  double height() const { return ymax - ymin; }
  /// Zero if the corners are the wrong way round.
  double area() const { return std::max(width(), 0.0) * std::max(height(), 0.0); }

  Box scaled(double across, double down) const { return {xmin * across, ymin * down, xmax * across, ymax * down}; }
  /// The part that lies in an image of this size.
  Box clipped(double image_width, double image_height) const;

  friend bool operator==(const Box&, const Box&) = default;
};

/// Has no area if they do not overlap.
Box intersection(const Box& a, const Box& b);

/// The area of the intersection over that of the union; zero if they do not overlap.
double iou(const Box& a, const Box& b);

/// A labelled thing in an image. Label 0 is the background, so an object's is at least 1.
struct Object {
  Box box;
  Index label = 1;
  bool difficult = false;        ///< VOC's metrics neither reward nor punish finding it
  bool crowd = false;            ///< COCO's region of many objects
  std::optional<double> area{};  ///< of its mask in pixels, which decides COCO's size class; else the box's does

  friend bool operator==(const Object&, const Object&) = default;
};

/// A box that a model found.
struct Detection {
  Box box;
  Index label = 1;
  double score = 0;

  friend bool operator==(const Detection&, const Detection&) = default;
};

/// From normalised boxes to those in an image of this size, clipped to it. One that lies wholly outside gets no area.
std::vector<Detection> in_pixels(std::span<const Detection> normalised, Index width, Index height);

}  // namespace sampan::vision

namespace sampan::detail {

/// For scores that are probabilities.
void check_score_threshold(const char* operation, const char* option, double threshold);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/detection/impl/box.ipp>
#endif
