// The bodies of vision/image.hpp.
#pragma once

#include <sampan/vision/image.hpp>

namespace sampan::vision {

SAMPAN_BODY const std::uint8_t* ImageView::row(Index y) const {
  return pixels + y * (row_stride != 0 ? row_stride : width * bytes_per_pixel(format));
}

}  // namespace sampan::vision

namespace sampan::detail {

SAMPAN_BODY void check_image_size(const char* operation, Index width, Index height) {
  if (std::min(width, height) >= 1 && std::max(width, height) <= longest_image_side) return;
  fail<ValueError>(operation, ": the image is ", width, "x", height, ", but each side must be from 1 to ",
                   longest_image_side, " pixels");
}

SAMPAN_BODY void check_image_view(const char* operation, const vision::ImageView& view) {
  check_image_size(operation, view.width, view.height);
  if (view.pixels == nullptr) fail<ValueError>(operation, ": the image's pixels are a null pointer");
  if (view.format < vision::PixelFormat::rgb || view.format > vision::PixelFormat::gray) {
    fail<ValueError>(operation, ": ", static_cast<int>(view.format), " is no PixelFormat");
  }
  const Index row_bytes = view.width * bytes_per_pixel(view.format);
  if (view.row_stride != 0 && view.row_stride < row_bytes) {
    fail<ValueError>(operation, ": row_stride is ", view.row_stride, ", but a row of ", view.width, " pixels takes ",
                     row_bytes, " bytes; give it in bytes, or as 0 if the rows have no gap");
  }
}

SAMPAN_BODY void copy_row_as_rgb(const vision::ImageView& view, Index y, std::uint8_t* to) {
  using enum vision::PixelFormat;
  const std::uint8_t* from = view.row(y);
  if (view.format == rgb) {
    std::memcpy(to, from, static_cast<std::size_t>(3 * view.width));
    return;
  }
  const Index step = bytes_per_pixel(view.format);
  const Index red = view.format == bgr || view.format == bgra ? 2 : 0;
  const Index green = view.format == gray ? 0 : 1;
  const Index blue = view.format == rgba ? 2 : 0;
  for (const std::uint8_t* const end = to + 3 * view.width; to != end; to += 3, from += step) {
    to[0] = from[red];
    to[1] = from[green];
    to[2] = from[blue];
  }
}

}  // namespace sampan::detail

namespace sampan::vision {

SAMPAN_BODY Image::Image(Index width, Index height, Color fill) : Image(uninitialized(width, height)) {
  for (Index x = 0; x < width; ++x) set_pixel(x, 0, fill);
  for (Index y = 1; y < height; ++y) std::copy_n(row(0), 3 * width, row(y));
}

SAMPAN_BODY Image::Image(const ImageView& view) {
  detail::check_image_view("Image", view);
  *this = uninitialized(view.width, view.height);
  for (Index y = 0; y < view.height; ++y) detail::copy_row_as_rgb(view, y, row(y));
}

SAMPAN_BODY Image Image::uninitialized(Index width, Index height) {
  detail::check_image_size("Image", width, height);
  Image image;
  image.size_ = {width, height};
  image.pixels_.reset(new (std::nothrow) std::uint8_t[image.bytes()]);
  if (image.empty()) {
    detail::fail<OutOfMemory>("cannot allocate ", image.bytes(), " bytes for an image of ", width, "x", height);
  }
  return image;
}

SAMPAN_BODY Image& Image::operator=(Image other) noexcept {
  std::swap(size_, other.size_);
  std::swap(pixels_, other.pixels_);
  return *this;
}

SAMPAN_BODY Color Image::pixel(Index x, Index y) const {
  const std::uint8_t* const bytes = data() + offset_of(x, y);
  return {bytes[0], bytes[1], bytes[2]};
}

SAMPAN_BODY void Image::set_pixel(Index x, Index y, Color color) {
  std::uint8_t* const bytes = data() + offset_of(x, y);
  bytes[0] = color.red;
  bytes[1] = color.green;
  bytes[2] = color.blue;
}

SAMPAN_BODY Index Image::offset_of(Index x, Index y) const {
  if (x < 0 || x >= width() || y < 0 || y >= height()) {
    detail::fail<ValueError>("Image: it is ", width(), "x", height(), ", and has no pixel (", x, ", ", y, ")");
  }
  return 3 * (width() * y + x);
}

}  // namespace sampan::vision
