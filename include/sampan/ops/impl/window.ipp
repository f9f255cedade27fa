// The bodies of ops/window.hpp.
#pragma once

#include <sampan/ops/window.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_window(const char* operation, const Window& window, const Dims& image) {
  for (const SlidingAxis& axis : {along_rows(window, image[1]), along_columns(window, image[2])}) {
    if (!is_valid(axis)) {
      fail<ValueError>(operation,
                       ": size, stride and dilation must be positive and padding not negative, but they are ",
                       axis.taps, ", ", axis.stride, ", ", axis.dilation, " and ", axis.padding);
    }
    if (!fits(axis)) {
      fail<ShapeError>(operation, ": a window that spans ", axis.span(), " with padding ", axis.padding,
                       " does not fit ", image, "; images are [batch, height, width, channels]");
    }
  }
}

}  // namespace sampan::detail
