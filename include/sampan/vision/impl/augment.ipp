// The bodies of vision/augment.hpp.
#pragma once

#include <sampan/vision/augment.hpp>

namespace sampan::vision {

SAMPAN_BODY void ExpandOptions::validate() const {
  detail::check_augment_setting("ExpandOptions", "probability", probability, 0, 1);
  detail::check_augment_setting("ExpandOptions", "max_ratio", max_ratio, 1, 64);
}

SAMPAN_BODY void CropOptions::validate() const {
  for (const double least : min_ious) detail::check_augment_setting("CropOptions", "one of min_ious", least, 0, 1);
  detail::check_augment_setting("CropOptions", "tries", static_cast<double>(tries), 1, 10000);
  detail::check_augment_setting("CropOptions", "min_scale", min_scale, 0.001, 1);
  detail::check_augment_setting("CropOptions", "max_scale", max_scale, min_scale, 1);
  detail::check_augment_setting("CropOptions", "min_aspect", min_aspect, 0.001, 1000);
  detail::check_augment_setting("CropOptions", "max_aspect", max_aspect, min_aspect, 1000);
}

SAMPAN_BODY void Augmentation::validate() const {
  distort_options.validate();
  expand_options.validate();
  crop_options.validate();
  detail::check_augment_setting("Augmentation", "flip_probability", flip_probability, 0, 1);
}

SAMPAN_BODY Expansion random_expansion(ImageSize image, const ExpandOptions& options) {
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

SAMPAN_BODY Region random_crop(ImageSize image, std::span<const Object> objects, const CropOptions& options) {
  detail::check_image_size("random_crop", image.width, image.height);
  options.validate();
  detail::UniformDraws draws;
  std::vector<Region> offers{Region{0, 0, image.width, image.height}};
  for (const double min_iou : options.min_ious) {
    if (const auto offer = detail::offer_crop(draws, image, objects, min_iou, options)) offers.push_back(*offer);
  }
  return offers[draws.below(static_cast<Index>(offers.size()))];
}

SAMPAN_BODY AugmentationPlan plan_augmentation(ImageSize image, std::span<const Object> objects,
                                               const Augmentation& augmentation) {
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
