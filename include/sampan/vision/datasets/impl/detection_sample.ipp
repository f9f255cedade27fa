// The bodies of vision/datasets/detection_sample.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/vision/datasets/detection_sample.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_sample_object(std::string_view origin, const vision::Object& object, std::size_t place) {
  const auto& [xmin, ymin, xmax, ymax] = object.box;
  if (!is_finite(xmin + ymin + xmax + ymax)) {
    fail<ValueError>(origin, ": object ", place, " has the box (", xmin, ", ", ymin, ", ", xmax, ", ", ymax,
                     "), but corners must be finite");
  }
  if (object.label < 1) {
    fail<ValueError>(origin, ": object ", place, " has the label ", object.label,
                     ", but labels start at 1, since 0 is the background");
  }
}

/// Checks the objects, clips them to the image, and leaves out those that have no area there.
inline std::vector<vision::Object> visible_objects(const char* operation, const vision::ImageView& image,
                                                   std::span<const vision::Object> objects) {
  std::vector<vision::Object> visible;
  for (std::size_t place = 0; place < objects.size(); ++place) {
    vision::Object object = objects[place];
    check_sample_object(operation, object, place);
    object.box = object.box.clipped(static_cast<double>(image.width), static_cast<double>(image.height));
    if (object.box.area() > 0) visible.push_back(object);
  }
  return visible;
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY DetectionSample apply_augmentation(const ImageView& image, std::span<const Object> objects,
                                               const InputFormat& format, const AugmentationPlan& plan) {
  constexpr const char* operation = "apply_augmentation";
  detail::check_image_view(operation, image);
  format.validate();
  plan.distortion.validate();
  const ImageSize size{image.width, image.height};
  const Expansion placed = plan.expansion.value_or(Expansion{size});
  detail::check_expansion(operation, placed, size);
  Region window = plan.crop.value_or(Region{0, 0, placed.canvas.width, placed.canvas.height});
  detail::check_region(operation, window, placed.canvas);
  window.left -= placed.left;
  window.top -= placed.top;

  DetectionSample sample;
  std::vector<Object> kept = detail::cropped_objects(detail::visible_objects(operation, image, objects), window);
  if (plan.flip) kept = detail::flipped_objects(std::move(kept), window.width);
  const auto fraction = [](double position, Index side) {
    return static_cast<float>(position / static_cast<double>(side));
  };
  for (const Object& object : kept) {
    const std::array box{fraction(object.box.xmin, window.width), fraction(object.box.ymin, window.height),
                         fraction(object.box.xmax, window.width), fraction(object.box.ymax, window.height)};
    // A sliver can lose its area in float, and box coding takes the logarithm of each side.
    if (box[0] >= box[2] || box[1] >= box[3]) continue;
    sample.boxes.push_back(box);
    sample.labels.push_back(object.label);
  }

  const auto level = [&](std::size_t channel) { return static_cast<std::uint8_t>(format.mean[channel]); };
  sample.image = detail::resampled_input(image,
                                         {.window = window,
                                          .size = {format.width, format.height},
                                          .filter = format.filter,
                                          .fill = {level(0), level(1), level(2)},
                                          .mirrored = plan.flip,
                                          .recolor = detail::band_distorter(image, plan.distortion)},
                                         format);
  return sample;
}

SAMPAN_BODY DetectionSample make_detection_sample(const ImageView& image, std::span<const Object> objects,
                                                  const InputFormat& format,
                                                  const std::optional<Augmentation>& augmentation) {
  detail::check_image_view("make_detection_sample", image);
  const std::vector<Object> visible = detail::visible_objects("make_detection_sample", image, objects);
  return apply_augmentation(
      image, visible, format,
      augmentation ? plan_augmentation({image.width, image.height}, visible, *augmentation) : AugmentationPlan{});
}

}  // namespace sampan::vision
