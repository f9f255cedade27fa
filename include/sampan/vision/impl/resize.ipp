// The bodies of vision/resize.hpp.
#pragma once

#include <sampan/vision/resize.hpp>

namespace sampan::vision {

SAMPAN_BODY Image resize(const ImageView& image, ImageSize size, ResizeFilter filter) {
  detail::check_image_view("resize", image);
  detail::check_image_size("resize", size.width, size.height);
  detail::check_resize_filter("resize", filter);
  return detail::resampled_image(image, {detail::whole_region(image), size, filter});
}

SAMPAN_BODY Image resize_shorter_side(const ImageView& image, Index side, ResizeFilter filter) {
  detail::check_image_view("resize_shorter_side", image);
  detail::check_image_size("resize_shorter_side", side, side);
  const Index shorter = std::min(image.width, image.height);
  return resize(image, {image.width * side / shorter, image.height * side / shorter}, filter);
}

SAMPAN_BODY Image crop(const ImageView& image, const Region& region) {
  detail::check_image_view("crop", image);
  detail::check_region("crop", region, {image.width, image.height});
  const Index step = bytes_per_pixel(image.format);
  return Image(ImageView{image.row(region.top) + region.left * step, region.width, region.height, image.format,
                         image.row_stride != 0 ? image.row_stride : image.width * step});
}

SAMPAN_BODY Image center_crop(const ImageView& image, ImageSize size) {
  detail::check_image_view("center_crop", image);
  detail::check_region("center_crop", {0, 0, size.width, size.height}, {image.width, image.height});
  // Half a pixel is rounded to even, as in torchvision, whose crops pretrained classifiers are scored on.
  const auto margin = [](Index spare) { return spare / 2 + (spare % 4 == 3 ? 1 : 0); };
  return crop(image, {margin(image.width - size.width), margin(image.height - size.height), size.width, size.height});
}

SAMPAN_BODY Image flip_horizontally(const ImageView& image) {
  detail::check_image_view("flip_horizontally", image);
  Image result(image);
  for (Index y = 0; y < image.height; ++y) {
    std::uint8_t* const row = result.row(y);
    for (Index x = 0; x < image.width / 2; ++x) {
      std::swap_ranges(row + 3 * x, row + 3 * x + 3, row + 3 * (image.width - 1 - x));
    }
  }
  return result;
}

}  // namespace sampan::vision
