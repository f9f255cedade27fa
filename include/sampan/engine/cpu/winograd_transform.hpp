// The transforms of Winograd's F(2x2, 3x3), as Lavin and Gray (2016) give it. They turn a tile of 2x2 outputs into 16
// products in place of 36. Larger tiles would save more, but round worse; this one only adds and halves.
#pragma once

#include <algorithm>
#include <sampan/engine/cpu/dispatch.hpp>

namespace sampan::detail::cpu::winograd {

inline constexpr int side = 4;
inline constexpr int planes = side * side;

// Each is one axis of a transform, from `inputs` values to `outputs`.

struct OfInput {
  static constexpr int inputs = 4;
  static constexpr int outputs = 4;
  template <class L>
  SAMPAN_INLINE static void apply(const L* x, L* y) {
    y[0] = x[0] - x[2], y[1] = x[1] + x[2], y[2] = x[2] - x[1], y[3] = x[1] - x[3];
  }
};

struct OfFilter {
  static constexpr int inputs = 3;
  static constexpr int outputs = 4;
  template <class L>
  SAMPAN_INLINE static void apply(const L* x, L* y) {
    y[0] = x[0], y[1] = (x[0] + x[2] + x[1]) * L(0.5), y[2] = (x[0] + x[2] - x[1]) * L(0.5), y[3] = x[2];
  }
};

struct ToOutput {
  static constexpr int inputs = 4;
  static constexpr int outputs = 2;
  template <class L>
  SAMPAN_INLINE static void apply(const L* x, L* y) {
    y[0] = x[0] + x[1] + x[2], y[1] = x[1] - x[2] - x[3];
  }
};

/// The transpose of ToOutput.
struct OfGradient {
  static constexpr int inputs = 2;
  static constexpr int outputs = 4;
  template <class L>
  SAMPAN_INLINE static void apply(const L* x, L* y) {
    y[0] = x[0], y[1] = x[0] + x[1], y[2] = x[0] - x[1], y[3] = -x[1];
  }
};

/// The transpose of OfFilter.
struct ToFilter {
  static constexpr int inputs = 4;
  static constexpr int outputs = 3;
  template <class L>
  SAMPAN_INLINE static void apply(const L* x, L* y) {
    const L middle = (x[1] + x[2]) * L(0.5);
    y[0] = x[0] + middle, y[1] = (x[1] - x[2]) * L(0.5), y[2] = middle + x[3];
  }
};

/// A small square of runs of channels.
template <class C>
struct Square {
  C* first;
  Index row_stride;
  Index column_stride;
};

/// Transforms both axes, for at least a register of channels. The first row and column are written last, so a stride
/// of zero drops the others.
template <class Step, class C>
SAMPAN_NOINLINE void transform(Index channels, Square<const C> from, Square<C> to) {
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    // Local copies, which the stores cannot alias, stay in registers.
    const Square<const C> source = from;
    const Square<C> target = to;
    const Index count = channels;
    for (Index next = 0; next < count; next += L::width) {
      const Index channel = std::min(next, count - L::width);
      L across[Step::inputs][Step::outputs];
      SAMPAN_UNROLL
      for (int i = 0; i < Step::inputs; ++i) {
        L row[Step::inputs];
        SAMPAN_UNROLL
        for (int j = 0; j < Step::inputs; ++j)
          row[j] = L::load(source.first + i * source.row_stride + j * source.column_stride + channel);
        Step::apply(row, across[i]);
      }
      SAMPAN_UNROLL
      for (int j = Step::outputs - 1; j >= 0; --j) {
        L column[Step::inputs];
        L results[Step::outputs];
        SAMPAN_UNROLL
        for (int i = 0; i < Step::inputs; ++i) column[i] = across[i][j];
        Step::apply(column, results);
        SAMPAN_UNROLL
        for (int i = Step::outputs - 1; i >= 0; --i)
          results[i].store(target.first + i * target.row_stride + j * target.column_stride + channel);
      }
    }
  });
}

}  // namespace sampan::detail::cpu::winograd
