// The bodies of ops/ragged.hpp.
#pragma once

#include <sampan/ops/ragged.hpp>

namespace sampan::detail {

SAMPAN_BODY std::vector<Index> padded_positions(const Lengths& lengths, Index length, Index margin) {
  if (lengths.longest() > length - margin) {
    fail<ShapeError>("padding: the longest sequence has ", lengths.longest(), " items, but the length is ", length);
  }
  std::vector<Index> positions(static_cast<std::size_t>(checked_size({lengths.size(), length})), -1);
  for (Index i = 0; i < lengths.size(); ++i) {
    std::iota(positions.begin() + i * length + margin, positions.begin() + i * length + margin + lengths[i],
              lengths.offsets()[i]);
  }
  return positions;
}

}  // namespace sampan::detail
