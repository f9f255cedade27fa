// Row-wise bodies that work along the middle axis of [outer, extent, inner].
#pragma once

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
    const C* const line = x + row / outputs * inputs * inner;
    L sum = 0;
    for (Index tap = offsets[output]; tap < offsets[output + 1]; ++tap) {
      sum = fma(L(weights[tap]), run.load(line + sources[tap] * inner), sum);
    }
    run.store(y + row * inner, sum);
  }
};

}  // namespace sampan::detail::functor
