// What an image file's header says, and the limits that it is held to.
#pragma once

#include <algorithm>
#include <optional>
#include <sampan/io/files/byte_source.hpp>
#include <sampan/vision/image.hpp>

namespace sampan::vision {

/// The 16-bit values that become 0 and 255. Those between are scaled, and those outside are clipped.
struct PixelRange {
  int black = 0;
  int white = 65535;

  friend bool operator==(const PixelRange&, const PixelRange&) = default;
};

/// Limits on the pictures that are read, and the meaning of their values.
struct ImageOptions {
  Index max_pixels = 250'000'000;  ///< width times height, of a picture or a TIFF's tile; no side can pass 2^24
  Index max_scans = 100;           ///< of a progressive JPEG, each a pass over the whole image; ten are usual
  /// Of 16-bit files; use one for a whole data set, in training and afterwards. Without it each value gives its high
  /// byte, and a file that would lose its contrast is refused: one whose values are signed, or differ but span less
  /// than 8,192, also without 0, 65535 and the outer 1% at each end. A file that was widened from 8 bits is always
  /// read.
  std::optional<PixelRange> range{};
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
