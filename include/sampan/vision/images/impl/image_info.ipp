// The bodies of vision/images/image_info.hpp.
#pragma once

#include <sampan/vision/images/image_info.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_image_options(const vision::ImageOptions& options) {
  if (const auto& range = options.range;
      range && (range->black < -32768 || range->black >= range->white || range->white > 65535)) {
    fail<ValueError>("ImageOptions: the range is from ", range->black, " to ", range->white,
                     ", but black must be less than white, and both from -32768 to 65535");
  }
  if (options.max_pixels >= 1 && options.max_scans >= 1) return;
  fail<ValueError>("ImageOptions: max_pixels is ", options.max_pixels, " and max_scans is ", options.max_scans,
                   ", but both must be at least 1");
}

SAMPAN_BODY void check_claimed_image_size(const ByteSource& source, Index width, Index height,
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
