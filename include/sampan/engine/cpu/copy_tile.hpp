// Copying a matrix of elements between any two layouts.
#pragma once

#include <algorithm>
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

/// Rows of `bytes` to copy. The strides are in bytes too.
struct RowCopy {
  std::byte* to;
  Index to_stride;
  const std::byte* from;
  Index from_stride;
  Index bytes;
  const std::int64_t* positions = nullptr;  ///< optional: which row of `from` each row takes

  SAMPAN_INLINE const std::byte* source(Index row) const {
    return from + (positions != nullptr ? positions[row] : row) * from_stride;
  }

  /// For rows of `Piece` to twice as many bytes, which go as two pieces that may overlap.
  template <Index Piece>
  SAMPAN_INLINE void in_pieces(Index rows) const {
    for (Index row = 0; row < rows; ++row) {
      const std::byte* const start = source(row);
      std::memcpy(to + row * to_stride, start, Piece);
      std::memcpy(to + row * to_stride + bytes - Piece, start + bytes - Piece, Piece);
    }
  }
};

/// A row has two bytes at least.
SAMPAN_NOINLINE inline void copy_rows(const RowCopy copy, Index rows) {
  if (copy.bytes <= 4) return copy.in_pieces<2>(rows);
  if (copy.bytes <= 8) return copy.in_pieces<4>(rows);
  if (copy.bytes <= 16) return copy.in_pieces<8>(rows);
  if (copy.bytes <= 32) return copy.in_pieces<16>(rows);
  for (Index row = 0; row < rows; ++row) {
    std::memcpy(copy.to + row * copy.to_stride, copy.source(row), static_cast<std::size_t>(copy.bytes));
  }
}

/// Transposes 8 by 8 elements of two bytes. The strides are in bytes. Interleaving the two halves of the square moves
/// the highest bit of each element's place to the lowest, and every machine has instructions for it.
SAMPAN_INLINE void transpose_square(std::byte* to, Index to_stride, const std::byte* from, Index from_stride) {
  using Row [[gnu::vector_size(16)]] = std::uint16_t;
  Row rows[8];
  SAMPAN_UNROLL
  for (Index row = 0; row < 8; ++row) std::memcpy(rows + row, from + row * from_stride, sizeof(Row));
  SAMPAN_UNROLL
  for (int bit = 0; bit < 3; ++bit) {
    Row mixed[8];
    SAMPAN_UNROLL
    for (Index row = 0; row < 4; ++row) {
      const Row a = rows[row];
      const Row b = rows[row + 4];
      mixed[2 * row] = Row{a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]};
      mixed[2 * row + 1] = Row{a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]};
    }
    SAMPAN_UNROLL
    for (Index row = 0; row < 8; ++row) rows[row] = mixed[row];
  }
  SAMPAN_UNROLL
  for (Index row = 0; row < 8; ++row) std::memcpy(to + row * to_stride, rows + row, sizeof(Row));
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
  if (to.column == 1 && from.column == 1 && columns * Size >= 2) {
    return copy_rows({out, to.row * Size, in, from.row * Size, columns * Size}, rows);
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
  if constexpr (Size == 2) {
    if (constexpr Index side = 8; to.column == 1 && from.row == 1 && rows >= side && columns >= side) {
      // The last squares overlap those before them.
      for (Index next_row = 0; next_row < rows; next_row += side) {
        for (Index next_column = 0; next_column < columns; next_column += side) {
          const Index row = std::min(next_row, rows - side);
          const Index column = std::min(next_column, columns - side);
          transpose_square(out + (row * to.row + column) * Size, to.row * Size,
                           in + (row + column * from.column) * Size, from.column * Size);
        }
      }
      return;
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
