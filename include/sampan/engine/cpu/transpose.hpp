// Transposing a block of a matrix.
//
// The unit is four columns of as many rows as a register has lanes. Gathering it 128 bits at a time leaves the loads
// to do the crossing between a register's quarters, and the shuffle unit only a 4x4 transpose within each.
#pragma once

#include <algorithm>
#include <cstring>
#include <sampan/engine/cpu/dispatch.hpp>

namespace sampan::detail::cpu {

/// Serves the lanes that have no version of their own.
template <class L, class C>
SAMPAN_INLINE void transpose_unit(LaneTag<L> /*lanes*/, const C* from, Index from_stride, C* to, Index to_stride) {
  SAMPAN_UNROLL
  for (int column = 0; column < 4; ++column) {
    SAMPAN_UNROLL
    for (int row = 0; row < L::width; ++row) {
      std::memcpy(to + column * to_stride + row, from + row * from_stride + column, sizeof(C));
    }
  }
}

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)

SAMPAN_INLINE void transpose_unit(LaneTag<Lanes<Baseline>> /*lanes*/, const float* from, Index from_stride, float* to,
                                  Index to_stride) {
  __m128 rows[4];
  SAMPAN_UNROLL
  for (int i = 0; i < 4; ++i) rows[i] = _mm_loadu_ps(from + i * from_stride);
  _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
  SAMPAN_UNROLL
  for (int i = 0; i < 4; ++i) _mm_storeu_ps(to + i * to_stride, rows[i]);
}

SAMPAN_AVX2 inline void transpose_unit(LaneTag<Lanes<Avx2>> /*lanes*/, const float* from, Index from_stride, float* to,
                                       Index to_stride) {
  __m256 rows[4];
  SAMPAN_UNROLL
  for (int i = 0; i < 4; ++i) rows[i] = _mm256_loadu2_m128(from + (i + 4) * from_stride, from + i * from_stride);
  const __m256 left_top = _mm256_shuffle_ps(rows[0], rows[1], 0x44);
  const __m256 right_top = _mm256_shuffle_ps(rows[0], rows[1], 0xee);
  const __m256 left_bottom = _mm256_shuffle_ps(rows[2], rows[3], 0x44);
  const __m256 right_bottom = _mm256_shuffle_ps(rows[2], rows[3], 0xee);
  _mm256_storeu_ps(to, _mm256_shuffle_ps(left_top, left_bottom, 0x88));
  _mm256_storeu_ps(to + to_stride, _mm256_shuffle_ps(left_top, left_bottom, 0xdd));
  _mm256_storeu_ps(to + 2 * to_stride, _mm256_shuffle_ps(right_top, right_bottom, 0x88));
  _mm256_storeu_ps(to + 3 * to_stride, _mm256_shuffle_ps(right_top, right_bottom, 0xdd));
}

SAMPAN_AVX512 inline void transpose_unit(LaneTag<Lanes<Avx512>> /*lanes*/, const float* from, Index from_stride,
                                         float* to, Index to_stride) {
  constexpr __mmask16 all = 0xffff;  // see Avx512 for why these are the masked forms
  __m512 rows[4];
  SAMPAN_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float* const row = from + i * from_stride;
    rows[i] = _mm512_maskz_broadcast_f32x4(all, _mm_loadu_ps(row));
    rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0x00f0, _mm_loadu_ps(row + 4 * from_stride));
    rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0x0f00, _mm_loadu_ps(row + 8 * from_stride));
    rows[i] = _mm512_mask_broadcast_f32x4(rows[i], 0xf000, _mm_loadu_ps(row + 12 * from_stride));
  }
  const __m512 left_top = _mm512_maskz_shuffle_ps(all, rows[0], rows[1], 0x44);
  const __m512 right_top = _mm512_maskz_shuffle_ps(all, rows[0], rows[1], 0xee);
  const __m512 left_bottom = _mm512_maskz_shuffle_ps(all, rows[2], rows[3], 0x44);
  const __m512 right_bottom = _mm512_maskz_shuffle_ps(all, rows[2], rows[3], 0xee);
  _mm512_storeu_ps(to, _mm512_maskz_shuffle_ps(all, left_top, left_bottom, 0x88));
  _mm512_storeu_ps(to + to_stride, _mm512_maskz_shuffle_ps(all, left_top, left_bottom, 0xdd));
  _mm512_storeu_ps(to + 2 * to_stride, _mm512_maskz_shuffle_ps(all, right_top, right_bottom, 0x88));
  _mm512_storeu_ps(to + 3 * to_stride, _mm512_maskz_shuffle_ps(all, right_top, right_bottom, 0xdd));
}

#endif

/// to[j * to_stride + i] = from[i * from_stride + j], for i below `rows` and j below `columns`. Elements are moved as
/// bytes, so the arrays may hold any type of their size.
template <class C>
void transpose(Index rows, Index columns, const C* from, Index from_stride, C* to, Index to_stride) {
  with_lanes<C>([=]<class L>(LaneTag<L> lanes) SAMPAN_INLINE_LAMBDA {
    if (rows < 4 || columns < 4) {
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < columns; ++j) {
          std::memcpy(to + j * to_stride + i, from + i * from_stride + j, sizeof(C));
        }
      }
      return;
    }
    // The last unit of each axis overlaps the one before it.
    const auto cover = [=]<class Unit>(LaneTag<Unit> unit) SAMPAN_INLINE_LAMBDA {
      for (Index next_row = 0; next_row < rows; next_row += Unit::width) {
        const Index i = std::min(next_row, rows - Unit::width);
        for (Index next_column = 0; next_column < columns; next_column += 4) {
          const Index j = std::min(next_column, columns - 4);
          transpose_unit(unit, from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
        }
      }
    };
#if !defined(__CUDA_ARCH__)
    if constexpr (L::width > 4) {
      if (rows < L::width) return cover(LaneTag<Lanes<Baseline>>{});
    }
#endif
    cover(lanes);
  });
}

}  // namespace sampan::detail::cpu
