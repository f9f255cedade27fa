// The product for a sample or two whose b is row-major, and the outer product. Both are bound by memory, which tiles
// would walk down the columns; here each row of c is a sum of scaled rows of b, so both are met in order.
#pragma once

#include <sampan/engine/cpu/blocks.hpp>

namespace sampan::detail::cpu {

/// Adds `Count` rows of b, scaled by as many columns of a, to each row of c; or, if it `starts`, stores their sum.
template <class Step, class L, int Count, class C>
SAMPAN_INLINE void add_scaled_rows(Index rows, Index columns, MatrixView<C> a, MatrixView<C> b, bool starts, C* c,
                                   Index c_stride) {
  for (Index i = 0; i < rows; ++i) {
    C* const row = c + i * c_stride;
    L factors[Count];
    SAMPAN_UNROLL
    for (int k = 0; k < Count; ++k) factors[k] = L(*a.from(i, k).data);
    for_each_run<L>(columns, [&](auto run) SAMPAN_INLINE_LAMBDA {
      L sum = starts ? L(0) : run.load(row);
      SAMPAN_UNROLL
      for (int k = 0; k < Count; ++k) sum = Step::add_product(factors[k], run.load(b.data + k * b.row_stride), sum);
      run.store(row, sum);
    });
  }
}

/// c = a b, for a row-major b and a depth of 1 at least.
template <class C, class Step = MultiplyAdd>
SAMPAN_NOINLINE void multiply_by_scaled_rows(Index rows, Index columns, Index depth, MatrixView<C> a, MatrixView<C> b,
                                             C* c, Index c_stride) {
  Step::template with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Eight rows share each load and store of c, and are still few enough streams for the hardware to prefetch.
    constexpr int together = 8;
    Index k = 0;
    for (; k + together <= depth; k += together) {
      add_scaled_rows<Step, L, together>(rows, columns, a.from(0, k), b.from(k, 0), k == 0, c, c_stride);
    }
    for (; k < depth; ++k) add_scaled_rows<Step, L, 1>(rows, columns, a.from(0, k), b.from(k, 0), k == 0, c, c_stride);
  });
}

}  // namespace sampan::detail::cpu
