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

inline void check_image_options(const vision::ImageOptions& options) {
  if (options.max_pixels >= 1 && options.max_scans >= 1) return;
  fail<ValueError>("ImageOptions: max_pixels is ", options.max_pixels, " and max_scans is ", options.max_scans,
                   ", but both must be at least 1");
}

inline void check_claimed_image_size(const ByteSource& source, Index width, Index height,
                                     const vision::ImageOptions& options) {
  if (std::min(width, height) < 1 || std::max(width, height) > longest_image_side) {
    source.refuse("its header claims ", width, "x", height, " pixels, but each side must be from 1 to ",
                  longest_image_side);
  }
  if (width * height > options.max_pixels) {
    source.refuse("its header claims ", width, "x", height, " pixels, over the limit of ", options.max_pixels,
                  "; if the image is genuine, scale it down or raise ImageOptions::max_pixels");
  }
}

}  // namespace sampan::detail
