// Fetching the next block's memory while this one is computed.
//
// The hardware's prefetcher idles while a kernel works on cached data, so the times to move and to compute would add
// up. Prefetching in bursts does not cure that, since the core then waits for its few miss buffers: a product's tile
// asks for at most one line in each turn of its inner loop. Only kernels with little to compute use short bursts.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <sampan/core/config.hpp>
#include <sampan/engine/cpu/dispatch.hpp>

namespace sampan::detail::cpu {

inline constexpr Index cache_line = 64;
/// How many elements ahead to prefetch in an array that is read in order, but a piece at a time.
inline constexpr Index stream_lead = 1024;

SAMPAN_INLINE void prefetch_line(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

/// Evenly spaced addresses to bring into the second-level cache. They are integers, since a trail may run past the end
/// of its array, which does a prefetch no harm.
struct Trail {
  std::uintptr_t address;
  std::uintptr_t stride;

  SAMPAN_INLINE void step() {
    prefetch_line(address);
    address += stride;
  }
};

/// Asks for `Count` elements from `array[first]` on, which may lie past the array's end. For a kernel that waits on
/// memory anyway, and walks it in an order that the hardware does not recognise.
template <Index Count, class C>
SAMPAN_INLINE void prefetch(const C* array, Index first) {
  constexpr Index size = sizeof(C);
  Trail trail{reinterpret_cast<std::uintptr_t>(array) + static_cast<std::uintptr_t>(first * size), cache_line};
  SAMPAN_UNROLL
  for (Index bytes = 0; bytes < Count * size; bytes += cache_line) trail.step();
}

/// Asks for the line of `array[position]`, which may lie past the array's end, to be brought to the first-level cache.
template <class C>
SAMPAN_INLINE void prefetch_near(const C* array, Index position) {
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(array) + static_cast<std::uintptr_t>(position) * sizeof(C);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3);  // NOLINT(performance-no-int-to-ptr)
}

/// Consecutive bytes that will be needed soon. Like a trail, they may lie past the end of their array.
struct ByteRange {
  std::uintptr_t address;
  Index bytes;

  /// `count` items of `size` bytes, from `array[first]` on.
  static ByteRange of(const void* array, Index size, Index first, Index count) {
    return {reinterpret_cast<std::uintptr_t>(array) + static_cast<std::uintptr_t>(first * size), count * size};
  }
};

/// Hands out up to two blocks of memory as trails.
class Lookahead {
 public:
  /// Adds `count` consecutive elements.
  template <class C>
  void add(const C* first, Index count) {
    add_lines(first, divide_up(count * static_cast<Index>(sizeof(C)), cache_line), cache_line, 1);
  }

  void add(const ByteRange& stretch) {
    if (stretch.bytes > 0) blocks_[count_++] = {stretch.address, divide_up(stretch.bytes, cache_line), cache_line, 1};
  }

  /// Adds part of a row-major matrix.
  template <class C>
  void add(const C* first, Index rows, Index columns, Index stride) {
    constexpr Index size = sizeof(C);
    if (columns == stride) return add(first, rows * columns);
    add_lines(first, rows, stride * size, divide_up(columns * size, cache_line));
  }

  /// Slows the blocks of consecutive elements down to last about `steps` steps, if none has been taken yet. A line a
  /// step is more than the memory delivers, so the first tiles would wait for it and the last would leave it idle.
  void pace(Index steps) {
    Index needed = 0;
    for (const Block& block : blocks_) needed += block.rows * block.lines_per_row;
    if (needed == 0 || needed >= steps || current_ != 0 || row_ != 0) return;
    const Index stride = divide_up(needed * cache_line, steps);
    for (Block& block : blocks_) {
      if (block.stride != cache_line || block.lines_per_row != 1) continue;
      block.rows = divide_up(block.rows * cache_line, stride);
      block.stride = stride;
    }
  }

  /// Once the blocks are used up, `steps` steps are to cover these elements, less than a line each if need be.
  template <class C>
  void then_spread(const C* first, Index count, Index steps) {
    const Index stride = divide_up(count * static_cast<Index>(sizeof(C)), std::max<Index>(steps, 1));
    spread_ = {reinterpret_cast<std::uintptr_t>(first), static_cast<std::uintptr_t>(std::min(stride, cache_line))};
  }

  /// The next `steps` lines. When there are none left, the trail stays at `cached`.
  SAMPAN_INLINE Trail take(Index steps, const void* cached) {
    if (current_ == count_) {
      if (spread_.stride == 0) return {reinterpret_cast<std::uintptr_t>(cached), 0};
      const Trail trail = spread_;
      spread_.address += static_cast<std::uintptr_t>(steps) * spread_.stride;
      return trail;
    }
    Block& block = blocks_[current_];
    const Trail trail{block.address + static_cast<std::uintptr_t>(row_ * block.stride),
                      static_cast<std::uintptr_t>(block.stride)};
    row_ += steps;
    if (row_ >= block.rows) {
      row_ = 0;
      block.address += cache_line;
      if (--block.lines_per_row == 0) ++current_;
    }
    return trail;
  }

 private:
  struct Block {
    std::uintptr_t address;
    Index rows;
    Index stride;
    Index lines_per_row;
  };

  void add_lines(const void* first, Index rows, Index stride, Index lines_per_row) {
    if (rows > 0 && lines_per_row > 0)
      blocks_[count_++] = {reinterpret_cast<std::uintptr_t>(first), rows, stride, lines_per_row};
  }

  std::array<Block, 2> blocks_{};
  Trail spread_{0, 0};
  std::size_t count_ = 0;
  std::size_t current_ = 0;
  Index row_ = 0;
};

}  // namespace sampan::detail::cpu
