// Row-wise bodies on the CPU.
#pragma once

#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail {
namespace cpu {

/// Four registers as one lane, with only what sums need. A body that says `takes_bundles` then finds each of its rows
/// once for all four, and their additions do not wait for one another.
template <class L>
struct Bundle {
  using Value = typename L::Value;
  static constexpr int width = 4 * L::width;

  L a, b, c, d;

  SAMPAN_INLINE Bundle(const L& first, const L& second, const L& third, const L& fourth)
      : a(first), b(second), c(third), d(fourth) {}
  template <Number N>
  SAMPAN_INLINE Bundle(N number) : a(number), b(a), c(a), d(a) {}

  template <class T>
  SAMPAN_INLINE static Bundle load(const T* from) {
    return {L::load(from), L::load(from + L::width), L::load(from + 2 * L::width), L::load(from + 3 * L::width)};
  }
  /// Named by ColumnRun, though a bundle is always whole.
  SAMPAN_INLINE static Bundle load(const Value* from, Index /*count*/) { return load(from); }
  template <class T>
  SAMPAN_INLINE void store(T* to) const {
    a.store(to), b.store(to + L::width), c.store(to + 2 * L::width), d.store(to + 3 * L::width);
  }

  SAMPAN_INLINE Bundle& operator+=(const Bundle& x) { return a += x.a, b += x.b, c += x.c, d += x.d, *this; }
  SAMPAN_INLINE friend Bundle operator-(const Bundle& x, const Bundle& y) {
    return {x.a - y.a, x.b - y.b, x.c - y.c, x.d - y.d};
  }
  SAMPAN_INLINE friend Bundle fma(const Bundle& x, const Bundle& y, const Bundle& z) {
    return {fma(x.a, y.a, z.a), fma(x.b, y.b, z.b), fma(x.c, y.c, z.c), fma(x.d, y.d, z.d)};
  }
};

template <class Body>
concept TakesBundles = Body::takes_bundles;

}  // namespace cpu

template <class C, class Body>
void launch(Cpu /*device*/, const RowWise<C, Body>& problem) {
  cpu::parallel_for(problem.rows, problem.columns * problem.work_per_element, [&](cpu::Range rows) {
    cpu::with_lanes<C>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      const Body body = problem.body;  // a copy, which the stores cannot alias
      const Index columns = problem.columns;
      for (Index row = rows.begin; row < rows.end; ++row) {
        Index start = 0;
        if constexpr (cpu::TakesBundles<Body> && L::width > 1) {
          using Wide = cpu::Bundle<L>;
          for (; start + Wide::width <= columns; start += Wide::width) body(row, ColumnRun<Wide>{start});
        }
        for (; start + L::width <= columns; start += L::width) body(row, ColumnRun<L>{start});
        if constexpr (L::width > 1) {
          if (start < columns) body(row, ColumnRun<L, false>{start, columns - start});
        }
      }
    });
  });
}

}  // namespace sampan::detail
