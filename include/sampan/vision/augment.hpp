// The random choices of SSD's augmentation (Liu et al., "SSD: Single Shot MultiBox Detector", 2016).
//
// They need only an image's size and boxes. Each draws from the library's stream, so it follows manual_seed, and in a
// DataLoader depends on the sample and not on the worker.
#pragma once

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

  void validate() const {
    detail::check_augment_setting("ExpandOptions", "probability", probability, 0, 1);
    detail::check_augment_setting("ExpandOptions", "max_ratio", max_ratio, 1, 64);
  }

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

  void validate() const {
    for (const double least : min_ious) detail::check_augment_setting("CropOptions", "one of min_ious", least, 0, 1);
    detail::check_augment_setting("CropOptions", "tries", static_cast<double>(tries), 1, 10000);
    detail::check_augment_setting("CropOptions", "min_scale", min_scale, 0.001, 1);
    detail::check_augment_setting("CropOptions", "max_scale", max_scale, min_scale, 1);
    detail::check_augment_setting("CropOptions", "min_aspect", min_aspect, 0.001, 1000);
    detail::check_augment_setting("CropOptions", "max_aspect", max_aspect, min_aspect, 1000);
  }

  friend bool operator==(const CropOptions&, const CropOptions&) = default;
};

/// Which steps are taken, and how. The defaults are MobileNet-SSD's.
struct Augmentation {
  bool distort = true;
  bool expand = true;
  bool crop = true;
  bool flip = true;
  DistortOptions distort_options{};
  ExpandOptions expand_options{};
  CropOptions crop_options{};
  double flip_probability = 0.5;

  void validate() const {
    distort_options.validate();
    expand_options.validate();
    crop_options.validate();
    detail::check_augment_setting("Augmentation", "flip_probability", flip_probability, 0, 1);
  }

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
inline Expansion random_expansion(ImageSize image, const ExpandOptions& options = {}) {
  detail::check_image_size("random_expansion", image.width, image.height);
  options.validate();
  detail::UniformDraws draws;
  if (!draws.chance(options.probability)) return {image};
  const double ratio = draws.between(1, options.max_ratio);
  const ImageSize canvas{static_cast<Index>(static_cast<double>(image.width) * ratio),
                         static_cast<Index>(static_cast<double>(image.height) * ratio)};
  return {canvas, draws.below(canvas.width - image.width), draws.below(canvas.height - image.height)};
}

}  // namespace sampan::vision

namespace sampan::detail {

inline vision::Region try_crop(UniformDraws& draws, vision::ImageSize image, const vision::CropOptions& options) {
  const double scale = draws.between(options.min_scale, options.max_scale);
  // The limits keep both sides within the image.
  const double aspect =
      std::clamp(draws.between(options.min_aspect, options.max_aspect), scale * scale, 1 / (scale * scale));
  const auto place = [&draws](double fraction, Index side) {
    const double start = draws.between(0, 1 - fraction);
    const Index first = std::min(static_cast<Index>(start * static_cast<double>(side)), side - 1);
    const auto end = static_cast<Index>((start + fraction) * static_cast<double>(side));
    return std::pair{first, std::clamp(end, first + 1, side) - first};
  };
  const auto [left, width] = place(scale * std::sqrt(aspect), image.width);
  const auto [top, height] = place(scale / std::sqrt(aspect), image.height);
  return {left, top, width, height};
}

/// One sampler's offer.
inline std::optional<vision::Region> offer_crop(UniformDraws& draws, vision::ImageSize image,
                                                std::span<const vision::Object> objects, double min_iou,
                                                const vision::CropOptions& options) {
  for (Index attempt = 0; attempt < options.tries; ++attempt) {
    const vision::Region region = try_crop(draws, image, options);
    const vision::Box window = box_of_region(region);
    const auto overlaps = [&](const vision::Object& object) { return iou(object.box, window) >= min_iou; };
    if (min_iou > 0 && std::none_of(objects.begin(), objects.end(), overlaps)) continue;
    const auto survives = [&](const vision::Object& object) { return survives_crop(object.box, window); };
    if (objects.empty() || std::any_of(objects.begin(), objects.end(), survives)) return region;
    break;
  }
  return std::nullopt;
}

}  // namespace sampan::detail

namespace sampan::vision {

/// Chooses evenly among the whole image and the samplers' offers. An offer that would lose every object is withdrawn.
inline Region random_crop(ImageSize image, std::span<const Object> objects, const CropOptions& options = {}) {
  detail::check_image_size("random_crop", image.width, image.height);
  options.validate();
  detail::UniformDraws draws;
  std::vector<Region> offers{Region{0, 0, image.width, image.height}};
  for (const double min_iou : options.min_ious) {
    if (const auto offer = detail::offer_crop(draws, image, objects, min_iou, options)) offers.push_back(*offer);
  }
  return offers[draws.below(static_cast<Index>(offers.size()))];
}

/// Makes the random choices for one picture, for apply_augmentation.
inline AugmentationPlan plan_augmentation(ImageSize image, std::span<const Object> objects,
                                          const Augmentation& augmentation = {}) {
  augmentation.validate();
  AugmentationPlan plan;
  if (augmentation.distort) plan.distortion = random_distortion(augmentation.distort_options);
  if (augmentation.expand) plan.expansion = random_expansion(image, augmentation.expand_options);
  if (augmentation.crop) {
    const Expansion placed = plan.expansion.value_or(Expansion{image});
    plan.crop =
        random_crop(placed.canvas, detail::shifted_objects({objects.begin(), objects.end()}, placed.left, placed.top),
                    augmentation.crop_options);
  }
  plan.flip = augmentation.flip && detail::UniformDraws().chance(augmentation.flip_probability);
  return plan;
}

}  // namespace sampan::vision
