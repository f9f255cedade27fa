// The bodies of ops/take_rows.hpp.
#pragma once

#include <sampan/ops/take_rows.hpp>

namespace sampan::detail {

SAMPAN_BODY Array index_array(Memory& memory, std::span<const Index> indices) {
  return Array::from_host(memory, DType::i64, {indices.size()}, indices.data());
}

SAMPAN_BODY SAMPAN_NOINLINE RowUses::RowUses(const std::vector<Index>& positions, Index rows)
    : offsets(static_cast<std::size_t>(rows + 1)) {
  for (const Index row : positions) {
    if (row >= 0) ++offsets[row + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  places.resize(static_cast<std::size_t>(offsets.back()));
  std::vector<Index> next = offsets;
  for (Index place = 0; place < std::ssize(positions); ++place) {
    if (positions[place] >= 0) places[next[positions[place]]++] = place;
  }
}

}  // namespace sampan::detail
