// Tells the formats that are read by content, and names whatever else a file turns out to be.
#pragma once

#include <array>
#include <cstddef>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/io/files/foreign_format.hpp>
#include <string>
#include <string_view>

namespace sampan::detail {

enum class ImageCodec { jpeg, png, webp, tiff, bmp };

inline constexpr std::string_view png_signature = "\x89PNG\r\n\x1a\n";

ImageCodec image_codec_of(const ByteSource& source);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/image_format.ipp>
#endif
