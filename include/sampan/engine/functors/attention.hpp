// The masks of attention scores.
#pragma once

#include <sampan/engine/functors/arithmetic.hpp>
#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail::functor {

/// In each matrix of `scores` [..., queries, keys], the last query sees every key, and each before it one fewer.
template <class C>
struct HideLaterKeys {
  Index queries;
  Index keys;
  C* scores;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index row, const ColumnRun<L, Whole>& run) const {
    const Index seen = keys - (queries - 1 - row % queries) - run.start;
    if (seen >= (Whole ? L::width : run.count)) return;
    C* const own = scores + row * keys;
    const L before = run.load(own);
    run.store(own, L(lowest<C>));
    if (seen > 0) before.store(own + run.start, seen);
  }
};

/// A finite floor, so that a query that sees no key at all does not make a NaN.
struct HideUnless {
  template <class L>
  SAMPAN_HD L operator()(const L& visible, const L& score) const {
    return Select{}(visible, score, L(-1e38));
  }
};

}  // namespace sampan::detail::functor
