// The kernel of depthwise convolutions, in which no value is shared between channels: lanes run along the channels.
#pragma once

#include <algorithm>
#include <sampan/engine/cpu/tiles.hpp>

namespace sampan::detail::cpu {

/// For a loaded value that several products use.
template <class L>
SAMPAN_INLINE L held(L lanes) {
  if constexpr (L::width > 4) L::Isa::hold(lanes.values);
  return lanes;
}

template <class L, int Rows, class Columns, class C>
SAMPAN_INLINE void multiply_channelwise_tile(const Product<C>& product, const TileRows<Rows>& rows,
                                             const Columns& columns, bool finishes) {
  const C* a[Rows];
  SAMPAN_UNROLL
  for (int i = 0; i < Rows; ++i) a[i] = product.a + rows.a[i];
  Trail trail = product.lookahead->take(3 * product.depth, product.a_depth);
  Tile<L, Rows, Columns> tile;
  tile.start(product, rows.c, columns);
  const C* b = product.b.data;
  for (Index k = 0; k < product.depth; ++k, b += product.b.row_stride) {
    // Under a 3x3 filter, nine turns use up about 24 lines of input and output.
    SAMPAN_UNROLL
    for (int line = 0; line < 3; ++line) trail.step();
    SAMPAN_UNROLL
    for (int j = 0; j < Columns::width; ++j) {
      const L factor = columns.load(b, j);
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i)
        tile.sums[i][j] = fma(columns.load(a[i] + product.a_depth[k], j), factor, tile.sums[i][j]);
    }
  }
  if (finishes) tile.finish(product.epilogue, columns);
  tile.store(product.c, rows.c, columns);
}

/// Tiles are wide where they can be: with many channels, the same register of each pixel falls into the same cache set.
/// Their heights divide the nine taps of a 3x3 weight's gradient.
template <class C>
void multiply_channelwise_block(const Product<C>& product) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    constexpr Index width = 4 * L::width;
    const bool finishes = !product.epilogue.is_identity();
    const Index wide = product.columns / width * width;
    for (Index first = 0; wide > 0 && first < product.rows; first += 3) {
      const TileRows<3> rows(product, first);
      for (Index column = 0; column < wide; column += width) {
        multiply_channelwise_tile<L>(product, rows, Registers<L, 4>{column, column + width}, finishes);
      }
    }
    for (Index first = 0; wide < product.columns && first < product.rows; first += 9) {
      const TileRows<9> rows(product, first);
      for (Index column = wide; column < product.columns; column += L::width) {
        const Partial<L> run{column, std::min<Index>(L::width, product.columns - column)};
        multiply_channelwise_tile<L>(product, rows, OneRegister<L>{run}, finishes);
      }
    }
  });
}

/// c[c_rows[i] + j] = epilogue(sum over k of a[a_rows[i] + a_depth[k] + j] * b[k][j]), with a row-major b.
template <class C>
SAMPAN_NOINLINE void multiply_channelwise(const Product<C>& whole) {
  // Each register of channels passes over the depth again, so only as much is taken as stays in the first-level cache.
  const Index step = even_block(whole.depth, 32);
  Product<C> block = whole;
  Index done = 0;
  do {
    block.b.data = whole.b.data + done * whole.b.row_stride;
    block.depth = std::min(step, whole.depth - done);
    block.a_depth = whole.a_depth + done;
    done += block.depth;
    block.epilogue = done == whole.depth ? whole.epilogue : Epilogue<C>{};
    multiply_channelwise_block(block);
    block.accumulate = true;
  } while (done < whole.depth);
}

}  // namespace sampan::detail::cpu
