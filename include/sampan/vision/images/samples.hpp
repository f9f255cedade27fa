// Decoded samples that are not yet 8-bit RGB: those with alpha, or of 16 bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <span>

namespace sampan::detail {

enum class Alpha { none, straight, premultiplied };

/// Left uninitialised, so the pages that a short file never fills cost nothing. Throws OutOfMemory.
std::unique_ptr<std::uint8_t[]> allocate_samples(Index bytes);

/// From 8-bit pixels with straight alpha.
vision::Image composite_on_white(const std::uint8_t* rgba, Index width, Index height);

/// How a decoder lays out its RGB or RGBA pixels. 16-bit samples have this machine's byte order.
struct SampleLayout {
  Index width = 0;
  Index height = 0;
  Alpha alpha = Alpha::none;
  Index sample_bytes = 1;
  bool is_signed = false;
  bool is_inverted = false;  ///< the least value is white

  Index channels() const { return alpha == Alpha::none ? 3 : 4; }
  Index pixel_bytes() const { return channels() * sample_bytes; }
  Index bytes() const { return width * height * pixel_bytes(); }
};

/// Overwrites `samples`. Without a stated range, it refuses 16-bit samples whose high bytes would lose the contrast.
vision::Image image_of_samples(std::uint8_t* samples, const SampleLayout& layout, const ByteSource& source,
                               const vision::ImageOptions& options);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/samples.ipp>
#endif
