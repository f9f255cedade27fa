// Reading TIFF, with libtiff 4.5 or later, where SAMPAN_WITH_TIFF is defined.
#pragma once

#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>
#include <sampan/vision/images/image_info.hpp>

namespace sampan::detail {

/// Unless `stored` is null, it gets the pixels as they are stored, not yet upright. Only the first page is read.
vision::ImageInfo read_tiff(const ByteSource& source, const vision::ImageOptions& options, vision::Image* stored);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/tiff.ipp>
#endif
