// One thread's share of a matrix product: cutting it into blocks that fit the caches, and copying only what must be.
#pragma once

#include <algorithm>
#include <array>
#include <sampan/core/array.hpp>
#include <sampan/engine/cpu/blocks.hpp>
#include <sampan/engine/cpu/dots.hpp>
#include <sampan/engine/cpu/multiply.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/cpu/scaled_rows.hpp>

namespace sampan::detail::cpu {

/// A multiple of the tall tiles' heights. That many rows of a and c stay in the second-level cache from panel to panel.
inline constexpr Index row_block = 144;
/// The packed part of b, in elements: half of a small second-level cache.
inline constexpr Index packed_block = 65536;

/// The kernels of one kind of step.
template <class C>
struct ProductKernels {
  void (*tiles)(const Product<C>&);
  decltype(&multiply_by_dots<C>) dots;
  decltype(&multiply_by_scaled_rows<C>) scaled_rows;
};

template <class C, class Step = MultiplyAdd>
inline constexpr ProductKernels<C> product_kernels{multiply<C, Step>, multiply_by_dots<C, Step>,
                                                   multiply_by_scaled_rows<C, Step>};

/// c = epilogue(a b_norm(b)), with a row-major c.
template <class C>
struct MatrixProduct {
  Index rows;
  Index columns;
  Index depth;
  MatrixView<C> a;
  MatrixView<C> b;
  C* c;
  Index c_stride;
  Epilogue<C> epilogue{};
  InputNorm<C> b_norm{};  ///< of the columns of a row-major b
  /// gemm_16_bit.hpp sets others, which read each float of a and b as a pair of bfloat16.
  const ProductKernels<C>* kernels = &product_kernels<C>;

  MatrixProduct only_rows(Range range) const {
    MatrixProduct part = *this;
    part.rows = range.size();
    part.a = a.from(range.begin, 0);
    part.c += range.begin * c_stride;
    return part;
  }
  MatrixProduct only_columns(Range range) const {
    MatrixProduct part = *this;
    part.columns = range.size();
    part.b = b.from(0, range.begin);
    part.c += range.begin;
    part.epilogue = epilogue.from_column(range.begin);
    part.b_norm = b_norm.from_channel(range.begin);
    return part;
  }
  /// The plain sums over a stretch of the depth, written to `to`, which has no gaps between its rows.
  MatrixProduct only_depth(Range range, C* to) const {
    return {rows, columns, range.size(), a.from(0, range.begin), b.from(range.begin, 0), to, columns,
            {},   b_norm,  kernels};
  }
  /// The plain sums of the transpose of c.
  MatrixProduct transposed(C* to, Index to_stride) const {
    return {columns, rows, depth, b.transposed(), a.transposed(), to, to_stride, {}, {}, kernels};
  }

  /// Whether multiply_by_dots is the quickest. Dots end by adding up each register, which more rows repay only over a
  /// greater depth.
  bool suits_dots() const {
    const Index lanes = lane_width<C>();
    const bool few = (rows == 1 && depth < shortest_vector_dot) || (rows <= 4 && depth >= 4 * lanes) ||
                     (rows <= lanes * 3 / 4 && depth >= 2 * rows * lanes);
    return few && a.is_row_major() && !b.is_row_major();
  }

  /// Whether multiply_by_scaled_rows is the quickest. In short rows, each sum would wait for its last store.
  bool suits_scaled_rows() const {
    const bool is_outer = depth == 1 && epilogue.is_identity();
    return (is_outer || (rows <= 2 && depth > 0)) && b.is_row_major() && columns >= 4 * lane_width<C>();
  }
  /// Applies the epilogue to a c that holds the plain sums.
  void finish_in_place() const {
    if (!epilogue.is_identity()) finish_block<C>(rows, columns, {c, c_stride}, epilogue, c, c_stride);
  }
};

template <Index Count>
inline constexpr auto consecutive = [] {
  std::array<Index, Count> offsets{};
  for (Index i = 0; i < Count; ++i) offsets[i] = i;
  return offsets;
}();

/// Whether rows this far apart fall into so few cache sets, or so many pages, that a block of them evicts itself.
template <class C>
bool is_awkward_stride(Index stride) {
  const Index bytes = stride * static_cast<Index>(sizeof(C));
  return bytes % 512 == 0 || bytes > 4096;
}

/// A place in a product, or the extents of its blocks.
struct ProductIndex {
  Index row;
  Index column;
  Index depth;
};

/// The memory that the block after the one `at` is the first to need.
template <class C>
SAMPAN_NOINLINE Lookahead look_past(const MatrixProduct<C>& whole, ProductIndex at, const ProductIndex& step) {
  Lookahead lookahead;
  const auto expect = [&](const MatrixView<C>& block, Index rows, Index columns) {
    if (block.is_row_major()) return lookahead.add(block.data, rows, columns, block.row_stride);
    lookahead.add(block.data, columns, rows, block.column_stride);
  };
  at.row += step.row;
  if (at.row >= whole.rows) at = {0, at.column, at.depth + step.depth};
  if (at.depth >= whole.depth) at = {0, at.column + step.column, 0};
  if (at.column >= whole.columns) return lookahead;
  const Index rows = std::min(step.row, whole.rows - at.row);
  const Index columns = std::min(step.column, whole.columns - at.column);
  const Index depth = std::min(step.depth, whole.depth - at.depth);
  if (at.row == 0) expect(whole.b.from(at.depth, at.column), depth, columns);
  if (at.row > 0 || at.depth > 0) expect(whole.a.from(at.row, at.depth), rows, depth);
  if (at.depth == 0) expect({whole.c + at.row * whole.c_stride + at.column, whole.c_stride, 1}, rows, columns);
  return lookahead;
}

/// Needs a row and a column at least. If it `accumulates`, the sums start from what c holds.
template <class C>
SAMPAN_NOINLINE void multiply_blocked(const MatrixProduct<C>& whole, bool accumulates = false) {
  constexpr Index most_depth = 4 * depth_block;
  const Index width = panel_width<C>();
  // A copy pays only if several tiles read it.
  const bool packs_b = !whole.b_norm.is_identity() || !whole.b.is_row_major() ||
                       (whole.rows > 32 && is_awkward_stride<C>(whole.b.row_stride));
  const bool packs_a = !whole.a.is_row_major() && whole.columns > width && is_awkward_stride<C>(whole.a.column_stride);

  // A shallow product is bound by writing c. Few rows at a time are few enough streams for the hardware to prefetch.
  const Index row_step = even_block(whole.rows, whole.depth <= 24 && whole.columns >= 4 * width ? 24 : row_block, 24);
  // With one block of rows, b is packed a piece at a time, and used while that is in the first-level cache.
  // The piece is 64 columns wide whatever the panel, since each piece costs a pass over a. Deep blocks are better
  // if enough rows of a run along the depth: the hardware prefetches long runs, and c is reloaded less often.
  const bool reuses_b =
      whole.rows > row_step || (whole.rows > 32 && whole.a.is_row_major() && whole.depth > depth_block);
  // With fewer rows still, the time goes into fetching b. The hardware does that best if shallow blocks follow its
  // rows.
  const bool streams_b = whole.rows <= 8 && !packs_b && !packs_a && whole.depth * whole.columns > 2 * packed_block;
  const Index deepest = streams_b ? depth_block / 2 : reuses_b && !packs_a ? most_depth : depth_block;
  const Index depth_step = even_block(whole.depth, deepest, 16);
  const Index widest =
      reuses_b || packs_a || streams_b ? packed_block / std::max(depth_step, depth_block) / width * width : 64;
  const Index column_step = packs_b || !reuses_b ? even_block(whole.columns, widest, width) : whole.columns;

  // Prefetching slows down a product that is in the second-level cache anyway.
  const Index operands = (whole.rows + whole.columns) * whole.depth;
  const bool prefetches = reuses_b ? operands > 4 * packed_block : !streams_b && operands > packed_block / 4;

  const Index a_stride = round_up(row_step, 16) | 16;  // an odd number of cache lines reaches every set
  const Index b_size = packs_b ? PanelLayout<C>(depth_step, column_step).size() : 0;
  const SmallScratch<C, 4096> packed(b_size + (packs_a ? depth_step * a_stride : 0));
  C* const packed_a = packed.data() + b_size;

  std::array<Index, row_block> a_rows;
  std::array<Index, row_block> c_rows;
  std::array<Index, most_depth> a_depth;
  fill_offsets(a_rows.data(), row_step, whole.a.row_stride);
  fill_offsets(c_rows.data(), row_step, whole.c_stride);
  const Index depth_stride = packs_a ? a_stride : whole.a.column_stride;
  if (depth_stride != 1) fill_offsets(a_depth.data(), depth_step, depth_stride);
  const Index* const depth_offsets = depth_stride != 1 ? a_depth.data() : consecutive<most_depth>.data();

  Lookahead lookahead;
  for (Index column = 0; column < whole.columns; column += column_step) {
    const Index columns = std::min(column_step, whole.columns - column);
    Index done = 0;
    do {
      const Index depth = std::min(depth_step, whole.depth - done);
      const MatrixView<C> b = whole.b.from(done, column);
      Panels<C> panels{b.data, b.row_stride, width};
      if (packs_b) {
        const PanelLayout<C> layout(depth, columns);
        layout.pack(b, 0, depth, packed.data(), whole.b_norm.from_channel(column));
        panels = layout.panels(packed.data());
      }
      const Epilogue<C> epilogue = done + depth == whole.depth ? whole.epilogue.from_column(column) : Epilogue<C>{};
      for (Index row = 0; row < whole.rows; row += row_step) {
        const Index rows = std::min(row_step, whole.rows - row);
        const MatrixView<C> a = whole.a.from(row, done);
        if (packs_a) copy_block(depth, rows, a.transposed(), packed_a, a_stride);
        if (prefetches) lookahead = look_past(whole, {row, column, done}, {row_step, column_step, depth_step});
        whole.kernels->tiles({rows, columns, depth, packs_a ? packed_a : a.data, a_rows.data(), depth_offsets, panels,
                              whole.c + row * whole.c_stride + column, c_rows.data(), accumulates || done > 0, epilogue,
                              &lookahead});
      }
      done += depth;
    } while (done < whole.depth);
  }
}

/// Computes the transpose of c, and turns it back. For a column-major b, that transposes a and c instead of b.
template <class C>
SAMPAN_NOINLINE void multiply_transposed(const MatrixProduct<C>& whole) {
  const Index stride = round_up(whole.rows, lane_width<C>());
  const Index step = even_block(whole.columns, std::max(row_block, packed_block / stride / 24 * 24), 24);
  const SmallScratch<C, 1024> turned(step * stride);
  for (Index first = 0; first < whole.columns; first += step) {
    const MatrixProduct<C> part = whole.only_columns({first, std::min(first + step, whole.columns)});
    multiply_blocked(part.transposed(turned.data(), stride));
    if (part.columns >= lane_width<C>() || part.epilogue.is_identity()) {
      transpose(part.columns, part.rows, turned.data(), stride, part.c, part.c_stride);
      part.finish_in_place();
      continue;
    }
    // In place, the load of each short row would wait for the masked store of the row before it.
    const SmallScratch<C, 1024> sums(part.rows * part.columns);
    transpose(part.columns, part.rows, turned.data(), stride, sums.data(), part.columns);
    finish_block<C>(part.rows, part.columns, {sums.data(), part.columns}, part.epilogue, part.c, part.c_stride);
  }
}

template <class C>
void multiply_serially(const MatrixProduct<C>& product);

/// Adds the products over the two halves of the depth, so that the error grows only with its logarithm.
template <class C>
SAMPAN_NOINLINE void multiply_by_halves(const MatrixProduct<C>& whole) {
  // Each level holds two copies of the result, so a large one is cut up first.
  constexpr Index most_results = Index{1} << 20;
  if (whole.rows * whole.columns > most_results) {
    const bool by_rows = whole.rows >= whole.columns;
    for (int part = 0; part < 2; ++part) {
      const Range half = share_of(std::max(whole.rows, whole.columns), part, 2, 48);
      multiply_serially(by_rows ? whole.only_rows(half) : whole.only_columns(half));
    }
    return;
  }
  const Index size = round_up(whole.rows * whole.columns, 16);
  const Scratch<C> halves(2 * size);
  for (int part = 0; part < 2; ++part) {
    multiply_serially(whole.only_depth(share_of(whole.depth, part, 2, depth_block), halves.data() + part * size));
  }
  finish_block<C>(whole.rows, whole.columns, {halves.data(), whole.columns, 2, size}, whole.epilogue, whole.c,
                  whole.c_stride);
}

/// Computes a product on this thread, in whichever orientation is cheaper.
template <class C>
void multiply_serially(const MatrixProduct<C>& product) {
  if (product.rows == 0 || product.columns == 0) return;
  const Index lanes = lane_width<C>();
  if (product.columns == 1 && product.rows > 1 && product.c_stride == 1 && product.b.row_stride == 1 &&
      product.b_norm.is_identity()) {
    // A matrix times a vector is that row times the transpose.
    multiply_serially(product.transposed(product.c, product.rows));
    return product.finish_in_place();
  }
  const bool by_dots = product.b_norm.is_identity() && product.suits_dots();
  if (product.depth > longest_product * (by_dots ? lanes : 1)) return multiply_by_halves(product);
  if (!product.b_norm.is_identity()) return multiply_blocked(product);
  if (by_dots) {
    product.kernels->dots(product.rows, product.columns, product.depth, product.a, product.b, product.c,
                          product.c_stride);
    return product.finish_in_place();
  }

  if (product.suits_scaled_rows()) {
    product.kernels->scaled_rows(product.rows, product.columns, product.depth, product.a, product.b, product.c,
                                 product.c_stride);
    return product.finish_in_place();
  }

  // In multiply-adds. Transposing an element takes as long as about eight. Unfilled lanes cost as much as full ones,
  // and a tile narrower than a panel waits for its loads.
  const Index width = panel_width<C>();
  const auto cost = [&](Index rows, Index columns, const MatrixView<C>& b) {
    const Index filled = round_up(columns, lanes) + (columns <= width / 2 ? lanes * 3 / 4 : 0);
    return (round_up(rows, 2) * filled + (b.is_row_major() ? 0 : 8 * columns)) * product.depth;
  };
  const Index turned =
      cost(product.columns, product.rows, product.a.transposed()) + 12 * product.rows * product.columns;
  if (turned < cost(product.rows, product.columns, product.b)) return multiply_transposed(product);
  multiply_blocked(product);
}

}  // namespace sampan::detail::cpu
