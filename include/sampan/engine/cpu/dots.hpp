// The product for a few samples, where transposing the weight would take longer than multiplying by it.
#pragma once

#include <sampan/engine/cpu/blocks.hpp>

namespace sampan::detail::cpu {

/// c = a b as dot products, with lanes along the depth. a is row-major, and b column-major.
template <class C, class Step = MultiplyAdd>
SAMPAN_NOINLINE void multiply_by_dots(Index rows, Index columns, Index depth, MatrixView<C> a, MatrixView<C> b, C* c,
                                      Index c_stride) {
  Step::template with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Four columns share each load of a, and stay in the first-level cache for its next row.
    constexpr int together = 4;
    for (Index first = 0; first < columns; first += together) {
      Index column[together];
      SAMPAN_UNROLL
      for (int j = 0; j < together; ++j) column[j] = first + j < columns ? first + j : columns - 1;
      for (Index i = 0; i < rows; ++i) {
        L sums[together];
        SAMPAN_UNROLL
        for (L& sum : sums) sum = L(0);
        for_each_run<L>(depth, [&](auto run) SAMPAN_INLINE_LAMBDA {
          const L factor = run.load(a.data + i * a.row_stride);
          SAMPAN_UNROLL
          for (int j = 0; j < together; ++j)
            sums[j] = Step::add_product(run.load(b.data + column[j] * b.column_stride), factor, sums[j]);
        });
        SAMPAN_UNROLL
        for (int j = 0; j < together; ++j) c[i * c_stride + column[j]] = sums[j].total();
      }
    }
  });
}

}  // namespace sampan::detail::cpu
