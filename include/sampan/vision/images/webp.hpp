// Reading WebP, with libwebp, where SAMPAN_WITH_WEBP is defined.
#pragma once

#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/image_info.hpp>

namespace sampan::detail {

/// Unless `stored` is null, it gets the pixels as they are stored, not yet upright. An animation gives its first frame.
vision::ImageInfo read_webp(const ByteSource& source, const vision::ImageOptions& options, vision::Image* stored);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/webp.ipp>
#endif
