// The bodies of ops/take_rows.hpp.
#pragma once

#include <sampan/ops/take_rows.hpp>

namespace sampan::detail {

SAMPAN_BODY Array index_array(Memory& memory, std::span<const Index> indices) {
  return Array::from_host(memory, DType::i64, {indices.size()}, indices.data());
}

SAMPAN_BODY SegmentBlocks::SegmentBlocks(std::span<const Index> offsets) {
  const auto is_long = [](Index first, Index end) { return end - first > sum_block; };
  if (std::adjacent_find(offsets.begin(), offsets.end(), is_long) == offsets.end()) return;
  blocks.push_back(0);
  for (std::size_t segment = 1; segment < offsets.size(); ++segment) {
    // Half blocks, since the errors of the stages add up.
    for (Index first = offsets[segment - 1]; first < offsets[segment]; first += sum_block / 2) terms.push_back(first);
    blocks.push_back(std::ssize(terms));
  }
  terms.push_back(offsets.back());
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
