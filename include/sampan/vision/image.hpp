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
  Index row_stride = 0;  ///< bytes from one row to the next; 0 if there is no gap, and never negative

  const std::uint8_t* row(Index y) const;
};

}  // namespace sampan::vision

namespace sampan::detail {

/// Keeps every count of an image's bytes far from overflow.
inline constexpr Index longest_image_side = Index{1} << 24;

void check_image_size(const char* operation, Index width, Index height);
void check_image_view(const char* operation, const vision::ImageView& view);

/// Writes row `y` of a checked view as packed RGB.
void copy_row_as_rgb(const vision::ImageView& view, Index y, std::uint8_t* to);

}  // namespace sampan::detail

namespace sampan::vision {

/// 8-bit RGB pixels, top row first, with no gap between rows. Copies are deep.
class Image {
 public:
  /// An empty image, of size 0x0.
  Image() = default;

  Image(Index width, Index height, Color fill = {});

  /// Copies and converts the pixels.
  explicit Image(const ImageView& view);

  /// For a caller that writes every pixel before any is read.
  static Image uninitialized(Index width, Index height);

  Image(const Image& other) : Image(other.empty() ? Image() : Image(other.view())) {}
  Image(Image&& other) noexcept : size_(std::exchange(other.size_, {})), pixels_(std::move(other.pixels_)) {}
  Image& operator=(Image other) noexcept;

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
  Color pixel(Index x, Index y) const;
  void set_pixel(Index x, Index y, Color color);

  /// Valid until the pixels' owner is destroyed or assigned to.
  ImageView view() const { return {data(), width(), height()}; }
  operator ImageView() const { return view(); }

  friend bool operator==(const Image& a, const Image& b) {
    return a.size_ == b.size_ && std::equal(a.data(), a.data() + a.bytes(), b.data());
  }

 private:
  std::size_t bytes() const { return static_cast<std::size_t>(3 * width() * height()); }

  Index offset_of(Index x, Index y) const;

  ImageSize size_;
  std::unique_ptr<std::uint8_t[]> pixels_;
};

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/image.ipp>
#endif
