// An image with its objects, and the changes of geometry that keep the two together.
#pragma once

#include <algorithm>
#include <sampan/vision/detection/box.hpp>
#include <sampan/vision/resize.hpp>
#include <span>
#include <vector>

namespace sampan::vision {

/// A picture together with its objects.
struct LabeledImage {
  Image image;
  std::vector<Object> objects;  ///< in its pixels

  friend bool operator==(const LabeledImage&, const LabeledImage&) = default;
};

/// A larger canvas, and where on it an image's corner goes.
struct Expansion {
  ImageSize canvas;
  Index left = 0;
  Index top = 0;

  friend bool operator==(const Expansion&, const Expansion&) = default;
};

}  // namespace sampan::vision

namespace sampan::detail {

vision::Box box_of_region(const vision::Region& region);

/// Whether the box has its centre in the window or on its edge, and some area there.
bool survives_crop(const vision::Box& box, const vision::Box& window);

std::vector<vision::Object> shifted_objects(std::vector<vision::Object> objects, Index right, Index down);
std::vector<vision::Object> cropped_objects(std::span<const vision::Object> objects, const vision::Region& region);
std::vector<vision::Object> flipped_objects(std::vector<vision::Object> objects, Index image_width);
void check_expansion(const char* operation, const vision::Expansion& expansion, vision::ImageSize image);

}  // namespace sampan::detail

namespace sampan::vision {

/// Sets a picture and its objects on a larger canvas.
LabeledImage expand(const LabeledImage& source, const Expansion& expansion, Color fill);

/// Keeps the objects whose centres are in the region or on its edge, and clips them to it. One that is cut loses its
/// `area`.
LabeledImage crop(const LabeledImage& source, const Region& region);

LabeledImage flip_horizontally(const LabeledImage& source);
LabeledImage resize(const LabeledImage& source, ImageSize size, ResizeFilter filter = ResizeFilter::lanczos);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/augmentation/impl/labeled_image.ipp>
#endif
