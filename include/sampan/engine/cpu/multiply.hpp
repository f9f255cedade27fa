// The register-tile kernel under every matrix product and dense convolution.
#pragma once

#include <algorithm>
#include <sampan/engine/cpu/tiles.hpp>

namespace sampan::detail::cpu {

/// Computes some columns of the rows from `begin` to `end`. `product.b` is one panel.
template <class Step, class L, int Rows, class Columns, class C>
SAMPAN_INLINE void multiply_tiles(const Product<C>& product, Index begin, Index end, const Columns& columns) {
  constexpr bool prefetches = Rows < 8;  // the tall tiles are short of loads and of integer registers as it is
  const bool finishes = !product.epilogue.is_identity();
  for (Index first = begin; first < end; first += Rows) {
    Trail trail = prefetches ? product.lookahead->take(product.depth, product.a_depth) : Trail{};
    const TileRows<Rows> rows(product, first);
    Tile<L, Rows, Columns> tile;
    tile.start(product, rows.c, columns);
    const C* a[Rows];
    SAMPAN_UNROLL
    for (int i = 0; i < Rows; ++i) a[i] = product.a + rows.a[i];

    const Index b_stride = product.b.row_stride;
    const Index* const depth_end = product.a_depth + product.depth;
    const C* b = product.b.data;
    for (const Index* offset = product.a_depth; offset != depth_end; ++offset, b += b_stride) {
      if constexpr (prefetches) trail.step();
      L b_row[Columns::width];
      SAMPAN_UNROLL
      for (int j = 0; j < Columns::width; ++j) b_row[j] = columns.load(b, j);
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const L value(a[i][*offset]);
        SAMPAN_UNROLL
        for (int j = 0; j < Columns::width; ++j) tile.sums[i][j] = Step::add_product(value, b_row[j], tile.sums[i][j]);
      }
    }
    if (finishes) tile.finish(product.epilogue, columns);
    if constexpr (Step::can_round) {
      if (product.rounded != nullptr) {
        tile.store(product.rounded, rows.c, columns);
        continue;
      }
    }
    tile.store(product.c, rows.c, columns);
  }
}

/// Computes the first `count` columns of a panel, which need `Width` registers. Each width is a function of its own,
/// since compilers allocate registers worse in one large function.
template <class Step, int Width, class C>
void multiply_strip(const Product<C>& product, Index count) {
  Step::template with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const Registers<L, Width> columns{0, count};
    if constexpr (Width == 4 && widest_tile<L> == 4) {
      // Two rows of four still keep both multipliers busy, so a short remainder need not pay for six.
      const Index tall = (product.rows + 1) / 6 * 6;
      multiply_tiles<Step, L, 6>(product, 0, tall, columns);
      multiply_tiles<Step, L, 2>(product, tall, product.rows, columns);
    } else if constexpr (Width == 3 && widest_tile<L> == 4) {
      const Index tall = (product.rows + 2) / 6 * 6;
      multiply_tiles<Step, L, 6>(product, 0, tall, columns);
      multiply_tiles<Step, L, 3>(product, tall, product.rows, columns);
    } else if constexpr (Width == 2 && widest_tile<L> == 4) {
      // A narrow tile is taller, to share each row of b more widely. More than eight rows would spill their pointers.
      // Five take the remainder, or all of nine rows, such as the taps of a first layer's gradient.
      const Index tall = product.rows == 9 || product.rows == 10 ? 0 : (product.rows + 2) / 8 * 8;
      multiply_tiles<Step, L, 8>(product, 0, tall, columns);
      multiply_tiles<Step, L, 5>(product, tall, product.rows, columns);
    } else if constexpr (Width == 2) {
      // Four rows of two are the fewest that keep both multipliers busy.
      const Index tall = (product.rows + 1) / 6 * 6;
      multiply_tiles<Step, L, 6>(product, 0, tall, columns);
      multiply_tiles<Step, L, 4>(product, tall, product.rows, columns);
    }
  });
}

/// The same for at most a register of columns.
template <class Step, class C>
void multiply_narrow_strip(const Product<C>& product, Index count) {
  Step::template with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    multiply_tiles<Step, L, 8>(product, 0, product.rows, OneRegister<L>{{0, count}});
  });
}

/// So many rows of the widest panel fill the first-level cache. A tile goes twice as deep, since loading and storing
/// its sums costs more than reading b from the next level, and deeper still in a narrow panel.
inline constexpr Index depth_block = 128;

/// Computes a product on this thread. The caller keeps its rows few enough to stay in the second-level cache.
template <class C, class Step = MultiplyAdd>
SAMPAN_NOINLINE void multiply(const Product<C>& whole) {
  const Index lanes = lane_width<C>();
  const Index width = panel_width<C>();
  const Index used = std::min(width, whole.columns);
  const Index step = even_block(whole.depth, depth_block * (used > 16 ? 2 : 4));
  // Only whole panels are sure to take steps. A far b needs those that the blocks leave over.
  if (!whole.b_is_far) whole.lookahead->pace(divide_up(whole.rows, 6) * whole.depth * (whole.columns / width));
  for (Index first = 0, panel_start = 0; first < whole.columns; first += width, panel_start += whole.b.panel_stride) {
    const Index count = std::min(width, whole.columns - first);
    Product<C> block = whole;
    block.c += first;
    Index done = 0;
    do {
      block.b.data = whole.b.data + panel_start + done * whole.b.row_stride;
      block.depth = std::min(step, whole.depth - done);
      block.a_depth = whole.a_depth + done;
      done += block.depth;
      block.epilogue = done == whole.depth ? whole.epilogue.from_column(first) : Epilogue<C>{};
      block.rounded = done == whole.depth && whole.rounded != nullptr ? whole.rounded + first : nullptr;
      if (whole.b_is_far) {
        // The next block follows this one in memory. Without this, the first tile of each would wait for it.
        const Index size = block.depth * whole.b.row_stride;
        whole.lookahead->then_spread(block.b.data + size, size, block.depth * divide_up(whole.rows, 6));
      }

      if (count > 3 * lanes) {
        multiply_strip<Step, 4>(block, count);
      } else if (count > 2 * lanes) {
        multiply_strip<Step, 3>(block, count);
      } else if (count > lanes) {
        multiply_strip<Step, 2>(block, count);
      } else {
        multiply_narrow_strip<Step>(block, count);
      }
      block.accumulate = true;
    } while (done < whole.depth);
  }
}

}  // namespace sampan::detail::cpu
