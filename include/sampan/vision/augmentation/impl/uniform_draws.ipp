// The bodies of vision/augmentation/uniform_draws.hpp.
#pragma once

#include <sampan/vision/augmentation/uniform_draws.hpp>

namespace sampan::detail {

SAMPAN_BODY double UniformDraws::between(double low, double high) {
  if (taken_ % 4 == 0) block_ = stream_.block(0, taken_ / 4);
  return low + (high - low) * (block_.words[taken_++ % 4] * 0x1p-32);
}

SAMPAN_BODY void check_augment_setting(const char* owner, const char* name, double value, double low, double high) {
  if (value >= low && value <= high) return;
  fail<ValueError>(owner, ": ", name, " is ", value, ", but must be from ", low, " to ", high);
}

}  // namespace sampan::detail
