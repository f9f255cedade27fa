// EXIF's orientation tag: reading it, and turning pixels and boxes upright.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <sampan/vision/detection/box.hpp>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/image_info.hpp>
#include <string_view>

namespace sampan::detail {

/// What precedes EXIF data in a JPEG file, and wrongly in some PNG files.
inline constexpr std::string_view exif_mark{"Exif\0\0", 6};

/// An unsigned number of up to four bytes; 0 if it does not lie within `bytes`.
std::uint32_t unsigned_at(std::string_view bytes, std::uint64_t offset, std::size_t size, bool big_endian);

/// From EXIF data, which is laid out as a TIFF file. An absent or malformed tag gives 1, as it does in viewers.
int exif_orientation(std::string_view exif);

vision::ImageInfo oriented_image_info(Index stored_width, Index stored_height, int orientation);
vision::Image upright_image(vision::Image stored, const vision::ImageInfo& info);

}  // namespace sampan::detail

namespace sampan::vision {

/// Where a box in the file's stored pixels lies in the image that read_image gives.
Box upright_box(const Box& stored, const ImageInfo& info);

}  // namespace sampan::vision

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/exif.ipp>
#endif
