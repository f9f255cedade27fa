// Copying a matrix of elements between any two layouts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <sampan/engine/cpu/lookahead.hpp>
#include <sampan/engine/cpu/transpose.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <utility>

namespace sampan::detail::cpu {

/// In elements.
struct TileStrides {
  Index row;
  Index column;
};

/// Copies rows of `Piece` to twice as many bytes, as two pieces that may overlap. The strides are in bytes.
template <Index Piece>
SAMPAN_INLINE void copy_short_rows(std::byte* to, Index to_stride, const std::byte* from, Index from_stride, Index rows,
                                   Index bytes) {
  for (Index row = 0; row < rows; ++row) {
    std::memcpy(to + row * to_stride, from + row * from_stride, Piece);
    std::memcpy(to + row * to_stride + bytes - Piece, from + row * from_stride + bytes - Piece, Piece);
  }
}

/// The strides are in bytes, and a row has four at least.
SAMPAN_NOINLINE inline void copy_rows(std::byte* to, Index to_stride, const std::byte* from, Index from_stride,
                                      Index rows, Index bytes) {
  if (bytes <= 8) return copy_short_rows<4>(to, to_stride, from, from_stride, rows, bytes);
  if (bytes <= 16) return copy_short_rows<8>(to, to_stride, from, from_stride, rows, bytes);
  if (bytes <= 32) return copy_short_rows<16>(to, to_stride, from, from_stride, rows, bytes);
  for (Index row = 0; row < rows; ++row) {
    std::memcpy(to + row * to_stride, from + row * from_stride, static_cast<std::size_t>(bytes));
  }
}

/// Repeats `pattern`, itself a repeated element, over a cache line or more.
SAMPAN_NOINLINE inline void fill_bytes(std::byte* to, Index bytes, std::uint64_t pattern) {
  with_lanes<float>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    if constexpr (L::width > 1) {  // else it is nvcc's device pass
      std::uint64_t repeated[L::width / 2];
      for (std::uint64_t& word : repeated) word = pattern;
      L lanes;
      std::memcpy(&lanes.values, repeated, sizeof repeated);
      std::byte* const last = to + bytes - sizeof repeated;
      for (std::byte* at = to; at < last; at += sizeof repeated) std::memcpy(at, &lanes.values, sizeof repeated);
      std::memcpy(last, &lanes.values, sizeof repeated);
    }
  });
}

/// For elements of `Size` bytes. The two must not overlap. A stride of zero in `from` repeats it.
template <Index Size>
SAMPAN_NOINLINE void copy_tile(void* target, TileStrides to, const void* source, TileStrides from, Index rows,
                               Index columns) {
  auto* const out = static_cast<std::byte*>(target);
  const auto* const in = static_cast<const std::byte*>(source);
  if (to.column == 1 && from.column == 1 && columns * Size >= 4) {
    return copy_rows(out, to.row * Size, in, from.row * Size, rows, columns * Size);
  }
  if (to.column == 1 && from.column == 0 && columns * Size >= cache_line) {
    for (Index row = 0; row < rows; ++row) {
      std::uint64_t pattern = 0;
      SAMPAN_UNROLL
      for (Index at = 0; at < 8; at += Size) {
        std::memcpy(reinterpret_cast<std::byte*>(&pattern) + at, in + row * from.row * Size, Size);
      }
      fill_bytes(out + row * to.row * Size, columns * Size, pattern);
    }
    return;
  }
  if constexpr (Size == sizeof(float)) {
    if (to.column == 1 && from.row == 1 && rows >= 4 && columns >= 16) {
      return transpose(columns, rows, static_cast<const float*>(source), from.column, static_cast<float*>(target),
                       to.row);
    }
  }
  if (columns < 8 && rows > columns) {  // the inner loop takes the longer side
    std::swap(rows, columns);
    std::swap(to.row, to.column);
    std::swap(from.row, from.column);
  }
  for (Index row = 0; row < rows; ++row) {
    const auto copy = [&](Index column) SAMPAN_INLINE_LAMBDA {
      std::memcpy(out + (row * to.row + column * to.column) * Size, in + (row * from.row + column * from.column) * Size,
                  Size);
    };
    Index column = 0;
    for (; column + 4 <= columns; column += 4) copy(column), copy(column + 1), copy(column + 2), copy(column + 3);
    for (; column < columns; ++column) copy(column);
  }
}

SAMPAN_PREBUILT(void copy_tile<1>(void*, TileStrides, const void*, TileStrides, Index, Index));
SAMPAN_PREBUILT(void copy_tile<2>(void*, TileStrides, const void*, TileStrides, Index, Index));
SAMPAN_PREBUILT(void copy_tile<4>(void*, TileStrides, const void*, TileStrides, Index, Index));
SAMPAN_PREBUILT(void copy_tile<8>(void*, TileStrides, const void*, TileStrides, Index, Index));

}  // namespace sampan::detail::cpu
