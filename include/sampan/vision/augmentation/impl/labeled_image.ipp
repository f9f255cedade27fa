// The bodies of vision/augmentation/labeled_image.hpp.
#pragma once

#include <sampan/vision/augmentation/labeled_image.hpp>

namespace sampan::detail {

inline vision::Box shifted_box(const vision::Box& box, Index right, Index down) {
  const auto x = static_cast<double>(right);
  const auto y = static_cast<double>(down);
  return {box.xmin + x, box.ymin + y, box.xmax + x, box.ymax + y};
}

SAMPAN_BODY vision::Box box_of_region(const vision::Region& region) {
  return shifted_box({0, 0, static_cast<double>(region.width), static_cast<double>(region.height)}, region.left,
                     region.top);
}

SAMPAN_BODY bool survives_crop(const vision::Box& box, const vision::Box& window) {
  const double x = (box.xmin + box.xmax) / 2;
  const double y = (box.ymin + box.ymax) / 2;
  return x >= window.xmin && x <= window.xmax && y >= window.ymin && y <= window.ymax &&
         intersection(box, window).area() > 0;
}

SAMPAN_BODY std::vector<vision::Object> shifted_objects(std::vector<vision::Object> objects, Index right, Index down) {
  for (vision::Object& object : objects) object.box = shifted_box(object.box, right, down);
  return objects;
}

SAMPAN_BODY std::vector<vision::Object> cropped_objects(std::span<const vision::Object> objects,
                                                        const vision::Region& region) {
  const vision::Box window = box_of_region(region);
  std::vector<vision::Object> kept;
  for (vision::Object object : objects) {
    if (!survives_crop(object.box, window)) continue;
    const vision::Box visible = intersection(object.box, window);
    if (visible != object.box) object.area.reset();  // how much of the mask is left is unknown
    object.box = shifted_box(visible, -region.left, -region.top);
    kept.push_back(object);
  }
  return kept;
}

SAMPAN_BODY std::vector<vision::Object> flipped_objects(std::vector<vision::Object> objects, Index image_width) {
  const auto width = static_cast<double>(image_width);
  for (vision::Object& object : objects) {
    object.box = {width - object.box.xmax, object.box.ymin, width - object.box.xmin, object.box.ymax};
  }
  return objects;
}

SAMPAN_BODY void check_expansion(const char* operation, const vision::Expansion& expansion, vision::ImageSize image) {
  check_image_size(operation, image.width, image.height);
  check_image_size(operation, expansion.canvas.width, expansion.canvas.height);
  check_region(operation, {expansion.left, expansion.top, image.width, image.height}, expansion.canvas);
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY LabeledImage expand(const LabeledImage& source, const Expansion& expansion, Color fill) {
  const Image& image = source.image;
  detail::check_expansion("expand", expansion, image.size());
  Image canvas(expansion.canvas.width, expansion.canvas.height, fill);
  for (Index y = 0; y < image.height(); ++y) {
    std::copy_n(image.row(y), 3 * image.width(), canvas.row(expansion.top + y) + 3 * expansion.left);
  }
  return {std::move(canvas), detail::shifted_objects(source.objects, expansion.left, expansion.top)};
}

SAMPAN_BODY LabeledImage crop(const LabeledImage& source, const Region& region) {
  return {crop(source.image.view(), region), detail::cropped_objects(source.objects, region)};
}

SAMPAN_BODY LabeledImage flip_horizontally(const LabeledImage& source) {
  return {flip_horizontally(source.image.view()), detail::flipped_objects(source.objects, source.image.width())};
}

SAMPAN_BODY LabeledImage resize(const LabeledImage& source, ImageSize size, ResizeFilter filter) {
  LabeledImage result{resize(source.image.view(), size, filter), source.objects};
  const double across = static_cast<double>(size.width) / static_cast<double>(source.image.width());
  const double down = static_cast<double>(size.height) / static_cast<double>(source.image.height());
  for (Object& object : result.objects) {
    object.box = object.box.scaled(across, down);
    if (object.area) *object.area *= across * down;
  }
  return result;
}

}  // namespace sampan::vision
