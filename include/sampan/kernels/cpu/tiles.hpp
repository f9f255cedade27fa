// The register-tile kernel under every matrix product and convolution.
//
// The left operand is broadcast from where it lies, through two tables of offsets. That one form of addressing covers
// a matrix in either order, the windows of an image, and their transpose, so none of them has to be unfolded.
#pragma once

#include <algorithm>
#include <sampan/kernels/cpu/dispatch.hpp>

namespace sampan::detail::cpu {

/// What happens to a finished sum: clamp(sum * scale + shift), with one scale and one shift for each column.
template <class C>
struct Epilogue {
  const C* scale = nullptr;  ///< optional
  const C* shift = nullptr;  ///< optional
  Clamp clamp{};

  bool is_identity() const { return scale == nullptr && shift == nullptr && clamp.is_identity(); }
  Epilogue from_column(Index first) const {
    return {scale != nullptr ? scale + first : nullptr, shift != nullptr ? shift + first : nullptr, clamp};
  }
};

/// The right operand, as strips of panel_width() columns that are each stored row by row. A row-major matrix is one
/// whose panel stride is the panel's width.
template <class C>
struct Panels {
  const C* data;
  Index row_stride;
  Index panel_stride;
};

/// c[c_rows[i] + j] = epilogue(sum over k of a[a_rows[i] + a_depth[k]] * b[k][j])
template <class C>
struct Product {
  Index rows;
  Index columns;
  Index depth;
  const C* a;
  const Index* a_rows;
  const Index* a_depth;
  Panels<C> b;
  C* c;
  const Index* c_rows;
  bool accumulate = false;  ///< whether the sums start from what c holds
  Epilogue<C> epilogue{};
};

/// The widest tile, in registers. Six rows of it, a row of b and a broadcast value fill the register file.
template <class L>
inline constexpr int widest_tile = L::registers / 8;

template <class C>
Index panel_width() {
  Index width = 0;
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA { width = widest_tile<L> * L::width; });
  return width;
}

/// Sums of `Rows` rows by `Width` registers. `Run` says where its columns start, and whether they fill the register.
/// Rows past the end repeat the last one: storing the same sums twice is cheaper than a kernel for each height.
template <class L, int Rows, int Width, class Run>
class Tile {
 public:
  using C = typename L::Value;

  SAMPAN_INLINE Tile(const Product<C>& product, Index first_row, Run run)
      : product_(product), first_row_(first_row), last_row_(product.rows - 1), run_(run) {
    if (product.accumulate) {
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const C* const c = product.c + product.c_rows[row(i)];
        SAMPAN_UNROLL
        for (int j = 0; j < Width; ++j) sums[i][j] = run.load(c + j * L::width);
      }
    } else {
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) {
        SAMPAN_UNROLL
        for (int j = 0; j < Width; ++j) sums[i][j] = L(0);
      }
    }
  }

  SAMPAN_INLINE Index row(int i) const { return first_row_ + i < last_row_ ? first_row_ + i : last_row_; }

  /// `plain` is whether the epilogue is the identity.
  SAMPAN_INLINE void store(bool plain) {
    if (!plain) finish(product_.epilogue);
    SAMPAN_UNROLL
    for (int i = 0; i < Rows; ++i) {
      C* const c = product_.c + product_.c_rows[row(i)];
      SAMPAN_UNROLL
      for (int j = 0; j < Width; ++j) run_.store(c + j * L::width, sums[i][j]);
    }
  }

  L sums[Rows][Width];

 private:
  SAMPAN_INLINE void finish(const Epilogue<C>& epilogue) {
    const L low(epilogue.clamp.low);
    const L high(epilogue.clamp.high);
    SAMPAN_UNROLL
    for (int j = 0; j < Width; ++j) {
      const L scale = epilogue.scale != nullptr ? run_.load(epilogue.scale + j * L::width) : L(1);
      const L shift = epilogue.shift != nullptr ? run_.load(epilogue.shift + j * L::width) : L(0);
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) sums[i][j] = min(max(fma(sums[i][j], scale, shift), low), high);
    }
  }

  const Product<C>& product_;
  Index first_row_;
  Index last_row_;
  Run run_;
};

/// Computes the rows from `begin` to `end` of the columns at `run`, in the panel whose column 0 is at `panel`.
template <class L, int Rows, int Width, class Run, class C>
SAMPAN_INLINE void multiply_tiles(const Product<C>& product, Index begin, Index end, const C* panel, Run run) {
  const bool plain = product.epilogue.is_identity();
  for (Index first = begin; first < end; first += Rows) {
    Tile<L, Rows, Width, Run> tile(product, first, run);
    const C* a[Rows];
    SAMPAN_UNROLL
    for (int i = 0; i < Rows; ++i) a[i] = product.a + product.a_rows[tile.row(i)];

    const Index b_stride = product.b.row_stride;
    const Index* const depth_end = product.a_depth + product.depth;
    const C* b = panel;
    for (const Index* offset = product.a_depth; offset != depth_end; ++offset, b += b_stride) {
      L b_row[Width];
      SAMPAN_UNROLL
      for (int j = 0; j < Width; ++j) b_row[j] = run.load(b + j * L::width);
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const L value(a[i][*offset]);
        SAMPAN_UNROLL
        for (int j = 0; j < Width; ++j) tile.sums[i][j] = fma(value, b_row[j], tile.sums[i][j]);
      }
    }
    tile.store(plain);
  }
}

/// Computes `Width` registers of columns from `column` on, for every row. Each width is a function of its own, since
/// compilers allocate registers worse in one large function.
template <int Width, class C>
void multiply_strip(const Product<C>& product, const C* panel, Index column) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const Whole<L> run{column};
    if constexpr (Width == 4 && widest_tile<L> == 4) {
      // Two rows of four still keep both multipliers busy, so a short remainder need not pay for six.
      const Index tall = (product.rows + 1) / 6 * 6;
      multiply_tiles<L, 6, 4>(product, 0, tall, panel, run);
      multiply_tiles<L, 2, 4>(product, tall, product.rows, panel, run);
    } else if constexpr (Width <= widest_tile<L>) {
      // Narrow tiles are taller, to hide the multiplier's latency. More than eight rows would spill their pointers.
      multiply_tiles<L, Width == widest_tile<L> ? 6 : 8, Width>(product, 0, product.rows, panel, run);
    }
  });
}

/// The same for fewer columns than fill a register.
template <class C>
void multiply_remainder(const Product<C>& product, const C* panel, Index column, Index count) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    if constexpr (L::width > 1) multiply_tiles<L, 8, 1>(product, 0, product.rows, panel, Partial<L>{column, count});
  });
}

/// The most rows of b that are used at a time: that much of a panel stays in the first-level cache while the rows of a
/// pass by.
inline constexpr Index depth_block = 128;

/// Cuts `count` into equal blocks of at most `limit`, so that the last is not a sliver.
inline Index even_block(Index count, Index limit, Index granule = 1) {
  return count <= limit ? count : round_up(divide_up(count, divide_up(count, limit)), granule);
}

/// Computes a product on this thread. The caller keeps its rows few enough to stay in the second-level cache.
template <class C>
SAMPAN_NOINLINE void multiply(const Product<C>& whole) {
  const Index lanes = lane_width<C>();
  const Index width = panel_width<C>();
  const Index step = even_block(whole.depth, depth_block);
  for (Index first = 0, panel_start = 0; first < whole.columns; first += width, panel_start += whole.b.panel_stride) {
    const Index count = std::min(width, whole.columns - first);
    Product<C> block = whole;
    block.c += first;
    Index done = 0;
    do {
      const C* const panel = whole.b.data + panel_start + done * whole.b.row_stride;
      block.depth = std::min(step, whole.depth - done);
      block.a_depth = whole.a_depth + done;
      done += block.depth;
      block.epilogue = done == whole.depth ? whole.epilogue.from_column(first) : Epilogue<C>{};

      Index column = 0;
      const auto take = [&](Index registers) {
        const bool fits = count - column >= registers * lanes;
        if (fits) column += registers * lanes;
        return fits;
      };
      if (take(4)) multiply_strip<4>(block, panel, 0);
      if (take(2)) multiply_strip<2>(block, panel, 0);
      if (take(1)) multiply_strip<1>(block, panel, column - lanes);
      if (column < count) multiply_remainder(block, panel, column, count - column);
      block.accumulate = true;
    } while (done < whole.depth);
  }
}

/// Fills a table of offsets for evenly spaced items.
inline void fill_offsets(Index* table, Index count, Index stride) {
  for (Index i = 0; i < count; ++i) table[i] = i * stride;
}

}  // namespace sampan::detail::cpu
