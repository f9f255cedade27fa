// Copying a matrix of elements between any two layouts.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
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
SAMPAN_NOINLINE inline void copy_rows(std::byte* to, Index to_stride, const std::byte* from, Index from_stride, Index rows,
                                      Index bytes) {
  if (bytes <= 8) return copy_short_rows<4>(to, to_stride, from, from_stride, rows, bytes);
  if (bytes <= 16) return copy_short_rows<8>(to, to_stride, from, from_stride, rows, bytes);
  if (bytes <= 32) return copy_short_rows<16>(to, to_stride, from, from_stride, rows, bytes);
  for (Index row = 0; row < rows; ++row) {
    std::memcpy(to + row * to_stride, from + row * from_stride, static_cast<std::size_t>(bytes));
  }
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
  constexpr Index piece = 32;
  if (to.column == 1 && from.column == 0 && columns * Size >= piece) {
    for (Index row = 0; row < rows; ++row) {
      std::array<std::byte, piece> repeated;
      SAMPAN_UNROLL
      for (Index at = 0; at < piece; at += Size) std::memcpy(repeated.data() + at, in + row * from.row * Size, Size);
      std::byte* const last = out + (row * to.row + columns) * Size - piece;
      for (std::byte* at = out + row * to.row * Size; at < last; at += piece) std::memcpy(at, repeated.data(), piece);
      std::memcpy(last, repeated.data(), piece);
    }
    return;
  }
  if constexpr (Size == sizeof(float)) {
    if (to.column == 1 && from.row == 1 && rows >= 4 && columns >= 16) {
      return transpose(columns, rows, static_cast<const float*>(source), from.column, static_cast<float*>(target), to.row);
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
