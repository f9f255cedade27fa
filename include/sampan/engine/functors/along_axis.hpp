// Row-wise bodies that work along the middle axis of [outer, extent, inner].
#pragma once

#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail::functor {

/// A row is one position of `outer`, and a column is a strip of `inner`. The sums are taken in double, since the
/// rounding errors of a long run would pile up.
template <class C, Index Strip>
struct RunningSum {
  Index extent;
  Index inner;
  bool from_the_end;
  const C* x;
  C* y;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index outer, const ColumnRun<L, Whole>& run) const {
    Index column = run.start * Strip;
    if (column + Strip <= inner) return sum_down<Strip>(outer, column);
    for (; column < inner; ++column) sum_down<1>(outer, column);
  }

  template <Index Width>
  SAMPAN_HD void sum_down(Index outer, Index column) const {
    const Index step = from_the_end ? -inner : inner;
    Index at = (outer * extent + (from_the_end ? extent - 1 : 0)) * inner + column;
    double sums[Width] = {};
    for (Index left = extent; left > 0; --left, at += step) {
      for (Index i = 0; i < Width; ++i) sums[i] += x[at + i];
      for (Index i = 0; i < Width; ++i) y[at + i] = static_cast<C>(sums[i]);
    }
  }
};

/// Position o of y is the sum of weights[t] * x[sources[t]] for t from offsets[o] up to offsets[o + 1]. A row is one
/// position of [outer, outputs].
template <class C>
struct WeightedTaps {
  Index inputs;
  Index outputs;
  Index inner;
  const Index* offsets;
  const Index* sources;
  const C* weights;
  const C* x;
  C* y;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index output = row % outputs;
    const C* const line = x + row / outputs * inputs * inner;
    L sum = 0;
    for (Index tap = offsets[output]; tap < offsets[output + 1]; ++tap) {
      sum = fma(L(weights[tap]), run.load(line + sources[tap] * inner), sum);
    }
    run.store(y + row * inner, sum);
  }
};

}  // namespace sampan::detail::functor
