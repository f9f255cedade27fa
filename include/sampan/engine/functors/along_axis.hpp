// Row-wise bodies that work along the middle axis of [outer, extent, inner].
#pragma once

#include <sampan/engine/long_sum.hpp>
#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail::functor {

/// A row is one position of `outer`.
template <class C>
struct RunningSum {
  Index extent;
  Index inner;
  bool from_the_end;
  const C* x;
  C* y;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index outer, const ColumnRun<L, Whole>& run) const {
    L sum = 0;
    for (Index i = 0; i < extent; ++i) {
      const Index at = (outer * extent + (from_the_end ? extent - 1 - i : i)) * inner;
      sum += run.load(x + at);
      run.store(y + at, sum);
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
    const Line line{x + row / outputs * inputs * inner, sources, weights, inner};
    run.store(y + row * inner, sum_in_blocks<L>(line, offsets[output], offsets[output + 1], run));
  }

  /// The taps, on one line of x.
  struct Line {
    const C* x;
    const Index* sources;
    const C* weights;
    Index inner;

    template <class L, bool Whole>
    SAMPAN_HD L plain_sum(Index first, Index end, const ColumnRun<L, Whole>& run) const {
      L sum = 0;
      for (Index tap = first; tap < end; ++tap) sum = fma(L(weights[tap]), run.load(x + sources[tap] * inner), sum);
      return sum;
    }
  };
};

}  // namespace sampan::detail::functor
