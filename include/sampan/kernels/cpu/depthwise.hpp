// The kernel of depthwise convolutions, in which no value is shared between channels: lanes run along the channels.
#pragma once

#include <sampan/kernels/cpu/tiles.hpp>

namespace sampan::detail::cpu {

/// Nine rows hide the multiplier's latency, and are all the taps of a 3x3 weight's gradient.
inline constexpr int depthwise_rows = 9;

/// c[c_rows[i] + j] = epilogue(sum over k of a[a_rows[i] + a_depth[k] + j] * b[k][j]), with a row-major b.
template <class C>
SAMPAN_NOINLINE void multiply_channelwise(const Product<C>& product) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const bool plain = product.epilogue.is_identity();
    for (Index first = 0; first < product.rows; first += depthwise_rows) {
      for_each_run<L>(product.columns, [&]<class Run>(Run run) SAMPAN_INLINE_LAMBDA {
        Tile<L, depthwise_rows, 1, Run> tile(product, first, run);
        const C* a[depthwise_rows];
        SAMPAN_UNROLL
        for (int i = 0; i < depthwise_rows; ++i) a[i] = product.a + product.a_rows[tile.row(i)];

        const C* b = product.b.data;
        for (Index k = 0; k < product.depth; ++k, b += product.b.row_stride) {
          const L factor = run.load(b);
          Run shifted = run;
          shifted.start += product.a_depth[k];
          SAMPAN_UNROLL
          for (int i = 0; i < depthwise_rows; ++i) tile.sums[i][0] = fma(shifted.load(a[i]), factor, tile.sums[i][0]);
        }
        tile.store(plain);
      });
    }
  });
}

}  // namespace sampan::detail::cpu
