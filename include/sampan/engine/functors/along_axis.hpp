// Row-wise bodies that work along the middle axis of [outer, extent, inner].
#pragma once

#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail::functor {

// As `run.load` and `run.store`, but the row may have 16-bit elements.

template <class L, bool Whole, class T>
SAMPAN_HD L load(const ColumnRun<L, Whole>& run, const T* row) {
  if constexpr (L::width == 1) {
    return convert<typename L::Value>(row[run.start]);
  } else if constexpr (Whole) {
    return L::load(row + run.start);
  } else {
    return L::load(row + run.start, run.count);
  }
}

template <class L, bool Whole, class T>
SAMPAN_HD void store(const ColumnRun<L, Whole>& run, T* row, const L& lanes) {
  if constexpr (L::width == 1) {
    row[run.start] = convert<T>(lanes.value);
  } else if constexpr (Whole) {
    lanes.store(row + run.start);
  } else {
    lanes.store(row + run.start, run.count);
  }
}

/// A row is one position of `outer`, and a column is a strip of `inner`; but if `inner` is one, a row is a strip of
/// `outer`. The sums are taken in double, since the rounding errors of a long run would pile up.
template <class C, Index Strip>
struct RunningSum {
  Index outer;
  Index extent;
  Index inner;
  bool from_the_end;
  const C* x;
  C* y;

  Index rows() const { return inner == 1 ? divide_up(outer, Strip) : outer; }

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    if (inner == 1) {
      const Index end = (row + 1) * Strip < outer ? (row + 1) * Strip : outer;
      Index line = row * Strip;
      for (; Strip >= 4 && line + 4 <= end; line += 4) sum_down<4>(line * extent, extent);
      for (; line < end; ++line) sum_down<1>(line * extent, 0);
      return;
    }
    Index column = run.start * Strip;
    if (column + Strip <= inner) return sum_down<Strip>(row * extent * inner + column, 1);
    for (; column < inner; ++column) sum_down<1>(row * extent * inner + column, 0);
  }

  /// Takes `Width` sums side by side, whose terms are `gap` apart.
  template <Index Width>
  SAMPAN_HD void sum_down(Index first, Index gap) const {
    const Index step = from_the_end ? -inner : inner;
    Index at = first + (from_the_end ? extent - 1 : 0) * inner;
    double sums[Width] = {};
    for (Index left = extent; left > 0; --left, at += step) {
      if constexpr (Width == 4) {
        SAMPAN_UNROLL
        for (Index i = 0; i < Width; ++i) y[at + i * gap] = static_cast<C>(sums[i] += x[at + i * gap]);
      } else {
        for (Index i = 0; i < Width; ++i) sums[i] += x[at + i];
        for (Index i = 0; i < Width; ++i) y[at + i] = static_cast<C>(sums[i]);
      }
    }
  }
};

/// The sums of (x - pivot) - shift, or of its square, over blocks of the middle axis. A row is one position of
/// [outer, blocks].
template <class C, class T>
struct DeviationSums {
  static constexpr bool takes_bundles = true;
  static constexpr Index block = 32;
  Index extent;
  Index inner;
  bool squares;
  const T* x;
  const C* pivot;  ///< [outer, inner]
  const C* shift;  ///< [outer, inner]
  C* sums;         ///< [outer, blocks, inner]

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index blocks = divide_up(extent, block);
    const Index outer = row / blocks;
    const Index first = row % blocks * block;
    const L own_pivot = run.load(pivot + outer * inner);
    const L own_shift = run.load(shift + outer * inner);
    L sum = 0;
    for (Index at = first; at < extent && at < first + block; ++at) {
      const L deviation = load(run, x + (outer * extent + at) * inner) - own_pivot - own_shift;
      sum = fma(deviation, squares ? deviation : L(1), sum);
    }
    run.store(sums + row * inner, sum);
  }
};

/// Position o of y is the sum of weights[t] * x[sources[t]] for t from offsets[o] up to offsets[o + 1]. A row is one
/// position of [outer, outputs].
template <class C, class T = C>
struct WeightedTaps {
  static constexpr bool takes_bundles = true;
  Index inputs;
  Index outputs;
  Index inner;
  const Index* offsets;
  const Index* sources;
  const C* weights;
  const T* x;
  T* y;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index output = row % outputs;
    const T* const line = x + row / outputs * inputs * inner;
    L sum = 0;
    for (Index tap = offsets[output]; tap < offsets[output + 1]; ++tap) {
      sum = fma(L(weights[tap]), load(run, line + sources[tap] * inner), sum);
    }
    store(run, y + row * inner, sum);
  }
};

}  // namespace sampan::detail::functor
