// How a window slides over a channels-last image.
#pragma once

#include <sampan/core/config.hpp>

namespace sampan::detail {

/// One spatial axis. Output position o, tap t reads input position o * stride + t * dilation - padding.
struct SlidingAxis {
  Index input;
  Index taps;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;

  /// How many input positions lie between the first tap and the last, both included.
  SAMPAN_HD constexpr Index span() const { return (taps - 1) * dilation + 1; }
  /// Operations make sure that the window fits at least once.
  SAMPAN_HD constexpr Index output() const { return (input + 2 * padding - span()) / stride + 1; }

  friend bool operator==(const SlidingAxis&, const SlidingAxis&) = default;
};

}  // namespace sampan::detail
