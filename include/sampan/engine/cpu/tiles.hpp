// A product as the register-tile kernels see it, and the tiles that they are made of.
//
// The left operand is broadcast from where it lies, through two tables of offsets. That one form of addressing covers
// a matrix in either order, the windows of an image, and their transpose, so none of them has to be unfolded.
#pragma once

#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/lookahead.hpp>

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
  bool accumulate;  ///< whether the sums start from what c holds
  Epilogue<C> epilogue;
  Lookahead* lookahead;   ///< what to prefetch meanwhile
  bool b_is_far = false;  ///< b is packed, and too large to have stayed in the second-level cache
  /// Optional, and only for products of pairs. The result goes here, with c's offsets, and c only holds partial sums.
  bfloat16* rounded = nullptr;
};

/// What a product does with an element of each operand, and on which lanes. gemm_16_bit.hpp has another such step.
struct MultiplyAdd {
  static constexpr bool can_round = false;

  template <class C, class Kernel>
  SAMPAN_INLINE static void with_lanes(const Kernel& kernel) {
    cpu::with_lanes<C>(kernel);
  }
  template <class L>
  SAMPAN_INLINE static L add_product(const L& a, const L& b, const L& sum) {
    return fma(a, b, sum);
  }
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

/// The columns of a tile that is at most one register wide.
template <class L>
struct OneRegister {
  static constexpr int width = 1;
  Partial<L> run;

  SAMPAN_INLINE L load(const typename L::Value* row, int /*j*/) const { return run.load(row); }
  SAMPAN_INLINE void store(typename L::Value* row, int /*j*/, const L& lanes) const { run.store(row, lanes); }
  SAMPAN_INLINE void store(bfloat16* row, int /*j*/, const L& lanes) const {
    L::Isa::store_like_pair_product(row + run.start, lanes.values, static_cast<int>(run.count));
  }
};

/// The columns of a wider tile. Its last register ends at the last column, and may overlap the one before it, so that
/// no load or store needs a mask.
template <class L, int Width>
struct Registers {
  static constexpr int width = Width;
  Index begin;
  Index end;

  SAMPAN_INLINE Index start(int j) const { return j + 1 < Width ? begin + j * L::width : end - L::width; }
  SAMPAN_INLINE L load(const typename L::Value* row, int j) const { return L::load(row + start(j)); }
  SAMPAN_INLINE void store(typename L::Value* row, int j, const L& lanes) const { lanes.store(row + start(j)); }
  SAMPAN_INLINE void store(bfloat16* row, int j, const L& lanes) const {
    L::Isa::store_like_pair_product(row + start(j), lanes.values, L::width);
  }
};

/// The offsets of `Rows` consecutive rows. Rows past the end repeat the last one: storing the same sums twice is
/// cheaper than a kernel for each height.
template <int Rows>
class TileRows {
 public:
  template <class C>
  SAMPAN_INLINE TileRows(const Product<C>& product, Index first)
      : a(product.a_rows + first), c(product.c_rows + first) {
    const Index count = product.rows - first;
    if (count >= Rows) return;
    for (Index i = 0; i < Rows; ++i) {
      padded_a_[i] = a[i < count ? i : count - 1];
      padded_c_[i] = c[i < count ? i : count - 1];
    }
    a = padded_a_;
    c = padded_c_;
  }
  TileRows(const TileRows&) = delete;
  TileRows& operator=(const TileRows&) = delete;

  const Index* a;
  const Index* c;

 private:
  Index padded_a_[Rows];
  Index padded_c_[Rows];
};

/// The sums of `Rows` rows of some columns, in registers.
template <class L, int Rows, class Columns>
struct Tile {
  using C = typename L::Value;
  static constexpr int width = Columns::width;
  L sums[Rows][width];

  SAMPAN_INLINE void start(const Product<C>& product, const Index* rows, const Columns& columns) {
    if (product.accumulate) {
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) {
        SAMPAN_UNROLL
        for (int j = 0; j < width; ++j) sums[i][j] = columns.load(product.c + rows[i], j);
      }
      return;
    }
    clear();
  }

  SAMPAN_INLINE void clear() {
    SAMPAN_UNROLL
    for (int i = 0; i < Rows; ++i) {
      SAMPAN_UNROLL
      for (int j = 0; j < width; ++j) sums[i][j] = L(0);
    }
  }

  SAMPAN_INLINE void finish(const Epilogue<C>& epilogue, const Columns& columns) {
    const L low(epilogue.clamp.low);
    SAMPAN_UNROLL
    for (int j = 0; j < width; ++j) {
      const L scale = epilogue.scale != nullptr ? columns.load(epilogue.scale, j) : L(1);
      const L shift = epilogue.shift != nullptr ? columns.load(epilogue.shift, j) : L(0);
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) sums[i][j] = max(fma(sums[i][j], scale, shift), low);
    }
    // Most activations have no upper bound, and a shallow product feels each instruction here.
    if (!is_finite(epilogue.clamp.high)) return;
    const L high(epilogue.clamp.high);
    SAMPAN_UNROLL
    for (int j = 0; j < width; ++j) {
      SAMPAN_UNROLL
      for (int i = 0; i < Rows; ++i) sums[i][j] = min(sums[i][j], high);
    }
  }

  template <class Out>
  SAMPAN_INLINE void store(Out* c, const Index* rows, const Columns& columns) const {
    SAMPAN_UNROLL
    for (int i = 0; i < Rows; ++i) {
      Out* const row = c + rows[i];
      SAMPAN_UNROLL
      for (int j = 0; j < width; ++j) columns.store(row, j, sums[i][j]);
    }
  }
};

/// Cuts `count` into equal blocks of at most `limit`, so that the last is not a sliver.
inline Index even_block(Index count, Index limit, Index granule = 1) {
  return count <= limit ? count : round_up(divide_up(count, divide_up(count, limit)), granule);
}

/// Fills a table of offsets for evenly spaced items.
inline void fill_offsets(Index* table, Index count, Index stride) {
  const Index whole = count / 4 * 4;
  for (Index i = 0; i < whole; i += 4) {
    SAMPAN_UNROLL
    for (Index j = 0; j < 4; ++j) table[i + j] = (i + j) * stride;
  }
  for (Index j = 0; j < count % 4; ++j) table[whole + j] = (whole + j) * stride;
}

}  // namespace sampan::detail::cpu
