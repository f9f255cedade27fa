// The bodies of ops/pad.hpp.
#pragma once

#include <sampan/ops/pad.hpp>

namespace sampan::detail {

SAMPAN_BODY std::vector<Index> padding_sources(PadMode mode, const Dims& dims, int axis, Index before, Index after) {
  const Index extent = dims[axis];
  const Index most = mode == PadMode::reflect ? extent - 1 : extent;
  if (extent == 0 || (mode != PadMode::replicate && std::max(before, after) > most)) {
    fail<ShapeError>("pad: axis ", axis, " of ", dims, " is too short to give ", std::max(before, after),
                     " more positions in this mode");
  }
  std::vector<Index> sources;
  for (Index place = -before; place < extent + after; ++place) {
    Index from = std::clamp<Index>(place, 0, extent - 1);
    if (mode == PadMode::reflect) from = 2 * from - place;
    if (mode == PadMode::circular) from = (place + extent) % extent;
    sources.push_back(from);
  }
  return sources;
}

}  // namespace sampan::detail
