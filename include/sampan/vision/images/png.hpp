// Reading and writing PNG, with libpng.
#pragma once

#include <png.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/codec_support.hpp>
#include <sampan/vision/images/exif.hpp>
#include <sampan/vision/images/image_format.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Owns libpng's two structures, whether or not they were ever created.
class PngHandle {
 public:
  enum class Use { reading, writing };

  explicit PngHandle(Use use) : use_(use) {}
  PngHandle(const PngHandle&) = delete;
  PngHandle& operator=(const PngHandle&) = delete;
  ~PngHandle();

  /// libpng's warnings concern what does not change the pixels, so they are dropped.
  void create(void* owner, png_error_ptr on_error);

  png_structp png() const { return png_; }
  png_infop info() const { return info_; }

 private:
  Use use_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
};

/// Reads the header when it is made. Then either decode() or check() may be called, once.
class PngReader {
 public:
  PngReader(const ByteSource& source, const vision::ImageOptions& options);

  const vision::ImageInfo& info() const { return info_; }

  /// The pixels as they are stored, not yet upright. What is transparent lies on white.
  vision::Image decode();

  /// Fails where decode() would, but converts and keeps no 8-bit pixels.
  void check();

 private:
  /// The last row takes in the last checksum. What follows it cannot change the pixels, and is not read.
  /// Without `pixels`, the rows are only checked.
  void read_rows(std::uint8_t* pixels, Index pixel_bytes);

  bool is_16_bit() const { return png_get_bit_depth(handle_.png(), handle_.info()) == 16; }

  static void on_error(png_structp png, png_const_charp message);
  static void read(png_structp png, png_bytep to, std::size_t count);

  const ByteSource& source_;
  vision::ImageOptions options_;
  CodecInput input_;
  std::size_t piece_ = CodecInput::piece_for_header;
  std::span<const std::uint8_t> unread_;
  vision::ImageInfo info_;
  CodecTrap trap_;
  PngHandle handle_{PngHandle::Use::reading};
};

class PngWriter {
 public:
  /// The view has been checked.
  static std::vector<std::byte> encode(const vision::ImageView& view);

 private:
  void compress(const vision::ImageView& view, std::uint8_t* row);
  static void on_error(png_structp png, png_const_charp message);
  static void write(png_structp png, png_bytep from, std::size_t count);

  std::vector<std::byte> bytes_;
  CodecTrap trap_;
  PngHandle handle_{PngHandle::Use::writing};
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/png.ipp>
#endif
