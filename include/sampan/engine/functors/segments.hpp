// Row-wise bodies that reduce runs of rows. Segment s is the rows from offsets[s] up to offsets[s + 1].
#pragma once

#include <sampan/engine/problems/reduce.hpp>
#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail::functor {

/// y[s] is the sum of x[rows[i]] over the segment's i, or of x[i] if there is no list.
template <class C>
struct SegmentSum {
  static constexpr bool takes_bundles = true;
  Index width;
  Index segments;
  const Index* offsets;
  const Index* rows;  ///< optional
  Index row_limit;    ///< other rows count as zero; a GPU reports a bad id only later
  const C* x;
  C* y;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index segment, const ColumnRun<L, Whole>& run) const {
    L sum = 0;
    const Index end = offsets[segment + 1];
    for (Index i = offsets[segment]; i < end; ++i) {
      if (const Index row = rows != nullptr ? rows[i] : i; holds(row)) sum += run.load(x + row * width);
    }
    // Listed rows lie anywhere, so the hardware cannot foresee those of the next segment. Short ones are so little
    // work that it runs ahead by itself.
    if (rows != nullptr && width > 16 && segment + 1 < segments && run.start % 16 == 0) {
      for (Index i = end; i < offsets[segment + 2]; ++i) {
        if (!holds(rows[i])) continue;
        SAMPAN_UNROLL
        for (Index line = 0; line < L::width; line += 16) run.expect(x + rows[i] * width + line);
      }
    }
    run.store(y + segment * width, sum);
  }

  SAMPAN_HD bool holds(Index row) const {
    return static_cast<std::uint64_t>(row) < static_cast<std::uint64_t>(row_limit);
  }
};

/// Zero for an empty segment.
template <class C>
struct SegmentMax {
  Index width;
  const Index* offsets;
  const C* x;
  C* y;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index segment, const ColumnRun<L, Whole>& run) const {
    const Index first = offsets[segment];
    const Index end = offsets[segment + 1];
    L best = first < end ? run.load(x + first * width) : L(0);
    for (Index row = first + 1; row < end; ++row) best = MaxReducer{}(best, run.load(x + row * width));
    run.store(y + segment * width, best);
  }
};

/// The first row that holds the maximum gets the gradient.
template <class C>
struct SegmentMaxBackward {
  Index width;
  const Index* offsets;
  const C* x;
  const C* y;
  const C* dy;
  C* dx;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index segment, const ColumnRun<L, Whole>& run) const {
    const L best = run.load(y + segment * width);
    L unspent = run.load(dy + segment * width);
    for (Index row = offsets[segment], end = offsets[segment + 1]; row < end; ++row) {
      const L value = run.load(x + row * width);
      const auto holds = value == best || value != value;  // NOLINT(misc-redundant-expression)
      run.store(dx + row * width, where(holds, unspent, L(0)));
      unspent = where(holds, L(0), unspent);
    }
  }
};

/// For each region of an image with one channel and for each filter: where the filter's response is highest, as the
/// distance of the window's corner from the region's. The first of equals wins.
template <class C>
struct BestWindow {
  Index filters;
  Index window_rows;
  Index window_columns;
  Index image_stride;
  const Index* regions;  ///< for each: its corner in `images`, its rows and its columns
  const C* images;
  const C* taps;  ///< [window_rows, window_columns, filters]
  C* distances;

  template <class L, bool Whole>
  SAMPAN_HD void operator()(Index region, const ColumnRun<L, Whole>& run) const {
    const Index* const bounds = regions + 3 * region;
    L best = lowest<C>;
    L found = 0;
    for (Index row = 0; row < bounds[1]; ++row) {
      for (Index distance = row * image_stride, end = distance + bounds[2]; distance < end; ++distance) {
        const L response = respond(images + bounds[0] + distance, run);
        found = where(response > best, L(distance), found);
        best = max(best, response);
      }
    }
    run.store(distances + region * filters, found);
  }

  template <class L, bool Whole>
  SAMPAN_HD L respond(const C* corner, const ColumnRun<L, Whole>& run) const {
    L sum = 0;
    const C* tap = taps;
    for (Index row = 0; row < window_rows; ++row, corner += image_stride) {
      for (Index column = 0; column < window_columns; ++column, tap += filters) {
        sum = fma(L(corner[column]), run.load(tap), sum);
      }
    }
    return sum;
  }
};

}  // namespace sampan::detail::functor
