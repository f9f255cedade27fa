// Resizing, cropping and mirroring an image.
#pragma once

#include <algorithm>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/resampler.hpp>
#include <sampan/vision/images/resize_filter.hpp>

namespace sampan::vision {

/// Antialiased, as Pillow's Image.resize is. The aspect ratio is not kept.
inline Image resize(const ImageView& image, ImageSize size, ResizeFilter filter = ResizeFilter::lanczos) {
  detail::check_image_view("resize", image);
  detail::check_image_size("resize", size.width, size.height);
  detail::check_resize_filter("resize", filter);
  return detail::resampled_image(image, {detail::whole_region(image), size, filter});
}

/// Keeps the aspect ratio. The longer side is rounded down.
inline Image resize_shorter_side(const ImageView& image, Index side, ResizeFilter filter = ResizeFilter::lanczos) {
  detail::check_image_view("resize_shorter_side", image);
  detail::check_image_size("resize_shorter_side", side, side);
  const Index shorter = std::min(image.width, image.height);
  return resize(image, {image.width * side / shorter, image.height * side / shorter}, filter);
}

/// `region` must lie within the image.
inline Image crop(const ImageView& image, const Region& region) {
  detail::check_image_view("crop", image);
  detail::check_region("crop", region, {image.width, image.height});
  const Index step = bytes_per_pixel(image.format);
  return Image(ImageView{image.row(region.top) + region.left * step, region.width, region.height, image.format,
                         image.row_stride != 0 ? image.row_stride : image.width * step});
}

/// The middle of an image that is at least that large.
inline Image center_crop(const ImageView& image, ImageSize size) {
  detail::check_image_view("center_crop", image);
  detail::check_region("center_crop", {0, 0, size.width, size.height}, {image.width, image.height});
  // Half a pixel is rounded to even, as in torchvision, whose crops pretrained classifiers are scored on.
  const auto margin = [](Index spare) { return spare / 2 + (spare % 4 == 3 ? 1 : 0); };
  return crop(image, {margin(image.width - size.width), margin(image.height - size.height), size.width, size.height});
}

/// Swaps left and right.
inline Image flip_horizontally(const ImageView& image) {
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
