// What an image file's header says, and the limits that it is held to.
#pragma once

#include <algorithm>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>

namespace sampan::vision {

/// Limits on the pictures that are read.
struct ImageOptions {
  Index max_pixels = 250'000'000;  ///< width times height
  Index max_scans = 100;           ///< of a progressive JPEG, each a pass over the whole image; ten are usual
};

/// A picture's size and orientation.
struct ImageInfo {
  Index width = 0;  ///< upright, as read_image gives it
  Index height = 0;
  int orientation = 1;  ///< EXIF's, from 1 (stored upright) to 8
  Index stored_width = 0;
  Index stored_height = 0;

  friend bool operator==(const ImageInfo&, const ImageInfo&) = default;
};

}  // namespace sampan::vision

namespace sampan::detail {

void check_image_options(const vision::ImageOptions& options);
void check_claimed_image_size(const ByteSource& source, Index width, Index height, const vision::ImageOptions& options);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/images/impl/image_info.ipp>
#endif
