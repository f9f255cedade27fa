// Convolutions in groups of four or eight channels, which would fill only part of a register in the dense kernel.
//
// Here lanes run along the channels, through several groups. The weight from input channel i to output channel o is
// stored in the lane of i, in diagonal i ^ o: a tap is [group size, channels]. Each diagonal is then a depthwise
// filter, whose sums are moved to the lanes of their outputs once, at the end.
#pragma once

#include <sampan/engine/cpu/depthwise.hpp>
#include <sampan/engine/cpu/parallel.hpp>

namespace sampan::detail::cpu {

/// Calls `visit(group, input, output, offset)` for the weights of a tap. Channels are counted within their group.
template <class Visit>
void for_each_narrow_weight(Range groups, Index size, Index channels, const Visit& visit) {
  for (Index group = groups.begin; group < groups.end; ++group) {
    for (Index diagonal = 0; diagonal < size; ++diagonal) {
      for (Index input = 0; input < size; ++input)
        visit(group, input, input ^ diagonal, diagonal * channels + group * size + input);
    }
  }
}

/// A tile has this many diagonals, and as many rows as leave registers for the operands.
inline constexpr int tile_diagonals = 4;
template <class L>
inline constexpr int narrow_tile_rows = L::registers / 6;

template <class L>
SAMPAN_INLINE L exchanged(L lanes, Index diagonal) {
  return L::Isa::exchange(lanes.values, lanes.values, static_cast<unsigned>(diagonal)), lanes;
}

/// sums[i][j] += the sum over k of a[rows.a[i] + a_depth[k]] * factor(b[k], j), for the register of channels at
/// `column`.
template <class L, int Rows, class C, class Factor>
SAMPAN_INLINE void add_diagonal_products(const Product<C>& product, const TileRows<Rows>& rows, Index column,
                                         Tile<L, Rows, Registers<L, tile_diagonals>>& tile, const Factor& factor) {
  const C* a[Rows];
  SAMPAN_UNROLL
  for (int i = 0; i < Rows; ++i) a[i] = product.a + rows.a[i] + column;
  Trail trail = product.lookahead->take(product.depth, product.a_depth);
  const C* b = product.b.data + column;
  for (Index k = 0; k < product.depth; ++k, b += product.b.row_stride) {
    trail.step();
    L factors[tile_diagonals];
    SAMPAN_UNROLL
    for (int j = 0; j < tile_diagonals; ++j) factors[j] = held(factor(b, j));
    SAMPAN_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const L value = held(L::load(a[i] + product.a_depth[k]));
      SAMPAN_UNROLL
      for (int j = 0; j < tile_diagonals; ++j) tile.sums[i][j] = fma(value, factors[j], tile.sums[i][j]);
    }
  }
}

/// As multiply_channelwise, but each row of b is a tap's diagonals.
template <class C>
SAMPAN_NOINLINE void multiply_narrow_groups(const Product<C>& shared) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    if constexpr (L::width > tile_diagonals) {
      constexpr int height = narrow_tile_rows<L>;
      // A local copy, which the stores cannot alias, stays in registers.
      const Product<C> product = shared;
      const Index channels = product.columns;
      const Index size = product.b.row_stride / channels;
      const bool finishes = !product.epilogue.is_identity();
      for (Index column = 0; column < channels; column += L::width) {
        const Registers<L, 1> run{column, column + L::width};
        for (Index first = 0; first < product.rows; first += height) {
          const TileRows<height> rows(product, first);
          Tile<L, height, Registers<L, 1>> results;
          results.start(product, rows.c, run);
          for (Index diagonal = 0; diagonal < size; diagonal += tile_diagonals) {
            Tile<L, height, Registers<L, tile_diagonals>> tile;
            tile.clear();
            add_diagonal_products(product, rows, column, tile, [&](const C* b, int j) SAMPAN_INLINE_LAMBDA {
              return L::load(b + (diagonal + j) * channels);
            });
            SAMPAN_UNROLL
            for (int i = 0; i < height; ++i) {
              const auto& sums = tile.sums[i];
              const L low = sums[0] + exchanged(sums[1], 1);
              results.sums[i][0] += exchanged(low + exchanged(sums[2] + exchanged(sums[3], 1), 2), diagonal);
            }
          }
          if (finishes) results.finish(product.epilogue, run);
          results.store(product.c, rows.c, run);
        }
      }
    }
  });
}

/// The weight's gradient. The rows are taps, b is dy, and each row of c is a tap's `size` diagonals, which are added
/// to.
template <class C>
SAMPAN_NOINLINE void add_narrow_group_terms(const Product<C>& shared, Index size) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    if constexpr (L::width > tile_diagonals) {
      constexpr int height = narrow_tile_rows<L>;
      const Product<C> product = shared;
      for (Index column = 0; column < product.columns; column += L::width) {
        for (Index first = 0; first < product.rows; first += height) {
          const TileRows<height> rows(product, first);
          for (Index diagonal = 0; diagonal < size; diagonal += tile_diagonals) {
            Tile<L, height, Registers<L, tile_diagonals>> tile;
            tile.clear();
            add_diagonal_products(product, rows, column, tile, [&](const C* b, int j) SAMPAN_INLINE_LAMBDA {
              return exchanged(L::load(b), diagonal + j);
            });
            SAMPAN_UNROLL
            for (int i = 0; i < height; ++i) {
              if (first + i >= product.rows) break;
              SAMPAN_UNROLL
              for (int j = 0; j < tile_diagonals; ++j) {
                C* const sum = product.c + rows.c[i] + (diagonal + j) * product.columns + column;
                (L::load(sum) + tile.sums[i][j]).store(sum);
              }
            }
          }
        }
      }
    }
  });
}

}  // namespace sampan::detail::cpu
