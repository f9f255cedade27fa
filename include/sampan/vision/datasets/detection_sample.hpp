// An image and its objects as a detector trains on them.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <sampan/vision/augment.hpp>
#include <sampan/vision/input_format.hpp>
#include <span>
#include <vector>

namespace sampan::vision {

/// A DataLoader makes a tensor and two Raggeds of these.
struct DetectionSample {
  Tensor<Shape<dyn, dyn, 3>> image;
  std::vector<std::array<float, 4>> boxes;  ///< xmin, ymin, xmax and ymax, from 0 to 1
  std::vector<std::int64_t> labels;
};

}  // namespace sampan::vision

namespace sampan::detail {

/// `origin` begins the message.
void check_sample_object(std::string_view origin, const vision::Object& object, std::size_t place);

}  // namespace sampan::detail

namespace sampan::vision {

/// Gives what distort, expand, crop, resize, flip_horizontally and to_input give one after another, in one pass that
/// never builds the canvas. The canvas has the format's mean colour. `objects` are in the image's pixels.
DetectionSample apply_augmentation(const ImageView& image, std::span<const Object> objects, const InputFormat& format,
                                   const AugmentationPlan& plan);

/// For a data set's operator[]. Boxes are clipped to the image, and those with no area in it are left out. Without
/// `augmentation`, the image is what to_input gives and no random number is drawn.
DetectionSample make_detection_sample(const ImageView& image, std::span<const Object> objects,
                                      const InputFormat& format, const std::optional<Augmentation>& augmentation = {});

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/datasets/impl/detection_sample.ipp>
#endif
