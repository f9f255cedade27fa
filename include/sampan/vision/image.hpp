// Pictures in memory: an owned RGB image, and a view of somebody else's pixels.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <sampan/core/error.hpp>
#include <utility>

namespace sampan::vision {

/// The order of a pixel's bytes in memory. Alpha is ignored.
enum class PixelFormat { rgb, bgr, rgba, bgra, gray };

/// 1, 3 or 4.
constexpr Index bytes_per_pixel(PixelFormat format) {
  if (format == PixelFormat::gray) return 1;
  return format == PixelFormat::rgb || format == PixelFormat::bgr ? 3 : 4;
}

/// Red, green and blue, from 0 to 255.
struct Color {
  std::uint8_t red = 0;
  std::uint8_t green = 0;
  std::uint8_t blue = 0;

  friend bool operator==(const Color&, const Color&) = default;
};

/// A width and a height, in pixels.
struct ImageSize {
  Index width = 0;
  Index height = 0;

  friend bool operator==(const ImageSize&, const ImageSize&) = default;
};

/// Borrowed 8-bit pixels, top row first.
struct ImageView {
  const std::uint8_t* pixels = nullptr;
  Index width = 0;
  Index height = 0;
  PixelFormat format = PixelFormat::rgb;
  Index row_stride = 0;  ///< bytes from one row to the next; 0 if there is no gap

  const std::uint8_t* row(Index y) const {
    return pixels + y * (row_stride != 0 ? row_stride : width * bytes_per_pixel(format));
  }
};

}  // namespace sampan::vision

namespace sampan::detail {

/// Keeps every count of an image's bytes far from overflow.
inline constexpr Index longest_image_side = Index{1} << 24;

inline void check_image_size(const char* operation, Index width, Index height) {
  if (std::min(width, height) >= 1 && std::max(width, height) <= longest_image_side) return;
  fail<ValueError>(operation, ": the image is ", width, "x", height, ", but each side must be from 1 to ",
                   longest_image_side, " pixels");
}

inline void check_image_view(const char* operation, const vision::ImageView& view) {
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

/// Writes row `y` of a checked view as packed RGB.
inline void copy_row_as_rgb(const vision::ImageView& view, Index y, std::uint8_t* to) {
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

/// 8-bit RGB pixels, top row first, with no gap between rows. Copies are deep.
class Image {
 public:
  /// An empty image, of size 0x0.
  Image() = default;

  Image(Index width, Index height, Color fill = {}) : Image(uninitialized(width, height)) {
    for (Index x = 0; x < width; ++x) set_pixel(x, 0, fill);
    for (Index y = 1; y < height; ++y) std::copy_n(row(0), 3 * width, row(y));
  }

  /// Copies and converts the pixels.
  explicit Image(const ImageView& view) {
    detail::check_image_view("Image", view);
    *this = uninitialized(view.width, view.height);
    for (Index y = 0; y < view.height; ++y) detail::copy_row_as_rgb(view, y, row(y));
  }

  /// For a caller that writes every pixel before any is read.
  static Image uninitialized(Index width, Index height) {
    detail::check_image_size("Image", width, height);
    Image image;
    image.size_ = {width, height};
    image.pixels_.reset(new (std::nothrow) std::uint8_t[image.bytes()]);
    if (image.empty()) {
      detail::fail<OutOfMemory>("cannot allocate ", image.bytes(), " bytes for an image of ", width, "x", height);
    }
    return image;
  }

  Image(const Image& other) : Image(other.empty() ? Image() : Image(other.view())) {}
  Image(Image&& other) noexcept : size_(std::exchange(other.size_, {})), pixels_(std::move(other.pixels_)) {}
  Image& operator=(Image other) noexcept {
    std::swap(size_, other.size_);
    std::swap(pixels_, other.pixels_);
    return *this;
  }

  Index width() const { return size_.width; }
  Index height() const { return size_.height; }
  ImageSize size() const { return size_; }
  bool empty() const { return pixels_ == nullptr; }

  std::uint8_t* data() { return pixels_.get(); }
  const std::uint8_t* data() const { return pixels_.get(); }
  /// Like data(), for loops that know their bounds: `y` is not checked.
  std::uint8_t* row(Index y) { return data() + 3 * width() * y; }
  const std::uint8_t* row(Index y) const { return data() + 3 * width() * y; }

  /// Throws ValueError outside the image, as set_pixel does.
  Color pixel(Index x, Index y) const {
    const std::uint8_t* const bytes = data() + offset_of(x, y);
    return {bytes[0], bytes[1], bytes[2]};
  }
  void set_pixel(Index x, Index y, Color color) {
    std::uint8_t* const bytes = data() + offset_of(x, y);
    bytes[0] = color.red;
    bytes[1] = color.green;
    bytes[2] = color.blue;
  }

  /// Valid until the pixels' owner is destroyed or assigned to.
  ImageView view() const { return {data(), width(), height()}; }
  operator ImageView() const { return view(); }

  friend bool operator==(const Image& a, const Image& b) {
    return a.size_ == b.size_ && std::equal(a.data(), a.data() + a.bytes(), b.data());
  }

 private:
  std::size_t bytes() const { return static_cast<std::size_t>(3 * width() * height()); }

  Index offset_of(Index x, Index y) const {
    if (x < 0 || x >= width() || y < 0 || y >= height()) {
      detail::fail<ValueError>("Image: it is ", width(), "x", height(), ", and has no pixel (", x, ", ", y, ")");
    }
    return 3 * (width() * y + x);
  }

  ImageSize size_;
  std::unique_ptr<std::uint8_t[]> pixels_;
};

}  // namespace sampan::vision
