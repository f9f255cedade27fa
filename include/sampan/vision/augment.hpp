// The random choices of SSD's augmentation (Liu et al., "SSD: Single Shot MultiBox Detector", 2016).
//
// They need only an image's size and boxes. Each draws from the library's stream, so it follows manual_seed, and in a
// DataLoader depends on the sample and not on the worker.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <cmath>
#include <optional>
#include <sampan/vision/augmentation/distort.hpp>
#include <sampan/vision/augmentation/labeled_image.hpp>
#include <sampan/vision/augmentation/uniform_draws.hpp>
#include <span>
#include <vector>

namespace sampan::vision {

/// How a picture is set on a larger canvas.
struct ExpandOptions {
  double probability = 0.5;
  double max_ratio = 4;  ///< of the canvas's sides to the image's

  void validate() const;

  friend bool operator==(const ExpandOptions&, const ExpandOptions&) = default;
};

/// A try has the sides scale * sqrt(aspect) and scale / sqrt(aspect), as fractions of the image's.
struct CropOptions {
  /// A sampler for each: it offers its first try that overlaps some box this much. 0 asks for nothing.
  std::vector<double> min_ious = {0.1, 0.3, 0.5, 0.7, 0.9, 0};
  Index tries = 50;
  double min_scale = 0.3;
  double max_scale = 1;
  double min_aspect = 0.5;
  double max_aspect = 2;

  void validate() const;

  friend bool operator==(const CropOptions&, const CropOptions&) = default;
};

/// Which steps are taken, and how. The defaults are MobileNet-SSD's. There is no rotation, letterboxing or mosaic.
struct Augmentation {
  bool distort = true;
  bool expand = true;
  bool crop = true;
  bool flip = true;
  DistortOptions distort_options{};
  ExpandOptions expand_options{};
  CropOptions crop_options{};
  double flip_probability = 0.5;

  void validate() const;

  friend bool operator==(const Augmentation&, const Augmentation&) = default;
};

/// What is to be done to one image, in this order. The defaults do nothing.
struct AugmentationPlan {
  Distortion distortion{};
  std::optional<Expansion> expansion{};
  std::optional<Region> crop{};  ///< of the canvas, if there is one
  bool flip = false;

  friend bool operator==(const AugmentationPlan&, const AugmentationPlan&) = default;
};

/// When chance leaves the image alone, the canvas has the image's size.
Expansion random_expansion(ImageSize image, const ExpandOptions& options = {});

/// Chooses evenly among the whole image and the samplers' offers. An offer that would lose every object is withdrawn.
Region random_crop(ImageSize image, std::span<const Object> objects, const CropOptions& options = {});

/// Makes the random choices for one picture, for apply_augmentation.
AugmentationPlan plan_augmentation(ImageSize image, std::span<const Object> objects,
                                   const Augmentation& augmentation = {});

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/augment.ipp>
#endif

#include <sampan/core/end_header.inc>
