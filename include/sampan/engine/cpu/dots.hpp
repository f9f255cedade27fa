// The product for a few samples, where transposing the weight would take longer than multiplying by it.
#pragma once

#include <concepts>
#include <sampan/engine/cpu/blocks.hpp>

namespace sampan::detail::cpu {

/// So many columns share each load of a, and stay in the first-level cache for its next rows.
inline constexpr int dots_together = 4;
/// A dot product of fewer terms is quicker without lanes, which would have to be added up at its end.
inline constexpr Index shortest_vector_dot = 8;

/// Computes `Rows` rows of the columns `column` of c. Rows past the first `count` repeat the last one.
template <class Step, class L, int Rows, class C>
SAMPAN_INLINE void multiply_dots_tile(Index count, Index depth, MatrixView<C> a, MatrixView<C> b, const Index* column,
                                      Trail& ahead, C* c, Index c_stride) {
  Index row[Rows];
  L sums[Rows][dots_together];
  SAMPAN_UNROLL
  for (int i = 0; i < Rows; ++i) {
    row[i] = i < count ? i : count - 1;
    SAMPAN_UNROLL
    for (L& sum : sums[i]) sum = L(0);
  }
  for_each_run<L>(depth, [&](auto run) SAMPAN_INLINE_LAMBDA {
    if constexpr (Rows > 1) ahead.step(), ahead.step();
    L factors[Rows];
    SAMPAN_UNROLL
    for (int i = 0; i < Rows; ++i) factors[i] = run.load(a.data + row[i] * a.row_stride);
    SAMPAN_UNROLL
    for (int j = 0; j < dots_together; ++j) {
      const L value = run.load(b.data + column[j] * b.column_stride);
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) sums[i][j] = Step::add_product(value, factors[i], sums[i][j]);
    }
  });
  SAMPAN_UNROLL
  for (int i = 0; i < Rows; ++i) {
    SAMPAN_UNROLL
    for (int j = 0; j < dots_together; ++j) c[row[i] * c_stride + column[j]] = sums[i][j].total();
  }
}

/// c = a b as dot products, with lanes along the depth. a is row-major, and b column-major.
template <class C, class Step = MultiplyAdd>
SAMPAN_NOINLINE void multiply_by_dots(Index rows, Index columns, Index depth, MatrixView<C> a, MatrixView<C> b, C* c,
                                      Index c_stride) {
  const auto kernel = [=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    constexpr int tall = L::width > 1 ? widest_tile<L> : 1;
    for (Index first = 0; first < columns; first += dots_together) {
      Index column[dots_together];
      SAMPAN_UNROLL
      for (int j = 0; j < dots_together; ++j) column[j] = first + j < columns ? first + j : columns - 1;
      // Only the first tile reads new memory, so the hardware would stop fetching during the others.
      Trail ahead{reinterpret_cast<std::uintptr_t>(b.from(0, first).data) + dots_together * b.column_stride * sizeof(C),
                  sizeof(L)};
      Index i = 0;
      if constexpr (tall > 1) {
        for (; rows - i > tall / 2; i += tall) {
          multiply_dots_tile<Step, L, tall>(rows - i, depth, a.from(i, 0), b, column, ahead, c + i * c_stride,
                                            c_stride);
        }
      }
      for (; i < rows; ++i)
        multiply_dots_tile<Step, L, 1>(1, depth, a.from(i, 0), b, column, ahead, c + i * c_stride, 0);
    }
  };
  if constexpr (std::same_as<Step, MultiplyAdd>) {
    if (depth < shortest_vector_dot) return kernel(LaneTag<Lane<C>>{});
  }
  Step::template with_lanes<C>(kernel);
}

}  // namespace sampan::detail::cpu
