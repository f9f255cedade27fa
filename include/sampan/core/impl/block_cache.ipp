// The bodies of core/block_cache.hpp.
#pragma once

#include <sampan/core/block_cache.hpp>

namespace sampan::detail {

SAMPAN_BODY void* BlockCache::take(std::size_t capacity) {
  Bin& bin = bins_[class_of(capacity)];
  bin.last_use = ++clock_;
  if (bin.blocks.empty()) return nullptr;
  void* const block = bin.blocks.back();
  bin.blocks.pop_back();
  bytes_ -= capacity;
  return block;
}

SAMPAN_BODY std::size_t BlockCache::next_capacity(std::size_t capacity, std::size_t most) const {
  for (std::size_t size_class = class_of(capacity) + 1; size_class <= class_of(most); ++size_class) {
    if (!bins_[size_class].blocks.empty()) return capacity_of(size_class);
  }
  return 0;
}

SAMPAN_BODY bool BlockCache::keep(void* block, std::size_t capacity) noexcept {
  try {
    bins_[class_of(capacity)].blocks.push_back(block);
  } catch (const std::bad_alloc&) {
    return false;
  }
  bytes_ += capacity;
  return true;
}

// Counted in cache lines, classes are exact up to 16; then there are eight to an octave, wasting at most an eighth.
SAMPAN_BODY std::size_t BlockCache::class_of(std::size_t bytes) {
  const std::size_t last_line = bytes == 0 ? 0 : (bytes - 1) / cache_line;
  const auto shift = static_cast<std::size_t>(std::max(static_cast<int>(std::bit_width(last_line)) - 4, 0));
  return shift * 8 + (last_line >> shift);
}

SAMPAN_BODY std::size_t BlockCache::capacity_of(std::size_t size_class) {
  const std::size_t shift = size_class < 16 ? 0 : size_class / 8 - 1;
  return ((size_class - shift * 8 + 1) << shift) * cache_line;
}

}  // namespace sampan::detail
