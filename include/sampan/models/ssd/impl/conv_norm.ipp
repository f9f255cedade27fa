// The bodies of models/ssd/conv_norm.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/models/ssd/conv_norm.hpp>

namespace sampan::detail {

inline constexpr double widest_network = 16;

SAMPAN_BODY Index widened(Index channels, double width) {
  if (!is_within(width, 0, widest_network) || width == 0) {
    fail<ValueError>("the width factor must be above 0 and at most ", widest_network, ", but got ", width);
  }
  return std::max<Index>(static_cast<Index>(static_cast<double>(channels) * width), 1);
}

}  // namespace sampan::detail
