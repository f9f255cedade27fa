// Reading BMP, with stb_image, where SAMPAN_WITH_STB is defined.
#pragma once

#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/image_info.hpp>

namespace sampan::detail {

/// Unless `stored` is null, it gets the pixels as they are stored, not yet upright.
vision::ImageInfo read_bmp(const ByteSource& source, const vision::ImageOptions& options, vision::Image* stored);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/bmp.ipp>
#endif
