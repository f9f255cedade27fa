// What the kernels that work along or across the rows of a matrix share.
#pragma once

#include <algorithm>
#include <sampan/core/array.hpp>
#include <sampan/engine/cpu/convert.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/lookahead.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/long_sum.hpp>

namespace sampan::detail::cpu {

/// No instruction set has more lanes.
inline constexpr Index widest_lanes = 16;

/// `lanes`, with `filler` in the places past the end of the run.
template <class L>
SAMPAN_INLINE L padded(Whole<L> /*run*/, const L& lanes, const L& /*filler*/) {
  return lanes;
}

inline constexpr float lane_numbers[widest_lanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

template <class L>
SAMPAN_INLINE L padded(Partial<L> run, const L& lanes, const L& filler) {
  return where(L::load(lane_numbers) < L(run.count), lanes, filler);
}

/// Combines the values of one register.
template <class L, class Combine>
SAMPAN_INLINE typename L::Value fold(const L& lanes, const Combine& combine) {
  using One = Lane<typename L::Value>;
  typename L::Value values[L::width];
  lanes.store(values);
  constexpr int chains = L::width < 4 ? L::width : 4;
  SAMPAN_UNROLL
  for (int lane = chains; lane < L::width; ++lane) {
    values[lane % chains] = combine(One(values[lane % chains]), One(values[lane])).value;
  }
  SAMPAN_UNROLL
  for (int lane = 1; lane < chains; ++lane) values[0] = combine(One(values[0]), One(values[lane])).value;
  return values[0];
}

/// for_each_run for a body that adds to each of `sums`, which start at zero. A long row is added up in blocks.
template <class L, class Body, class... Sums>
SAMPAN_INLINE void sum_runs(Index count, const Body& body, Sums&... sums) {
  constexpr Index block = sum_block * L::width;
  Index start = 0;
  if (count > block) [[unlikely]] {
    LongSum<L> totals[sizeof...(Sums)];
    for (const Index end = count - count % L::width; start < end;) {
      for (const Index stop = std::min(end, start + block); start < stop; start += L::width) body(Whole<L>{start});
      LongSum<L>* total = totals;
      ((total++->add_block(sums), sums = 0), ...);
    }
    const LongSum<L>* total = totals;
    ((sums = total++->value()), ...);
  }
  for_each_run<L>(count, body, start);
}

/// The dot product of each row of `a` with the same row of `b`.
template <class T, class C>
void dot_rows(Index rows, Index columns, const T* a, const T* b, C* dots) {
  parallel_for(rows, columns, [=](Range range) {
    with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      for (Index row = range.begin; row < range.end; ++row) {
        L sum = 0;
        const auto add = [&](auto run) SAMPAN_INLINE_LAMBDA {
          sum += load(run, a + row * columns) * load(run, b + row * columns);
        };
        sum_runs<L>(columns, add, sum);
        dots[row] = sum.total();
      }
    });
  });
}

/// For values whose squares overflow their own type.
struct WideMoments {
  long double mean = 0;
  long double squares = 0;  ///< of the differences from the mean

  template <class C>
  SAMPAN_NOINLINE WideMoments(const C* x, Index count, Index stride) {
    for (Index i = 0; i < count; ++i) {
      const long double gap = x[i * stride] - mean;
      mean += gap / static_cast<long double>(i + 1);
      squares += gap * (x[i * stride] - mean);
    }
  }
};

/// So few rows that going down them still reads memory almost in order, and enough to pay for loading what belongs to
/// a column.
inline constexpr Index band_rows = 8;

/// Covers `rows` x [0, columns) with calls of `body(run, band)`: one register of columns, in a few rows.
/// Meanwhile it prefetches the next band of each of `matrices`, whose rows are `columns` apart, in the order of memory.
template <class L, class Body, class... C>
SAMPAN_INLINE void for_each_band(Range rows, Index columns, const Body& body, const C*... matrices) {
  // Shorter bands ask for memory in shorter bursts.
  constexpr Index height = sizeof...(C) == 0 ? band_rows : band_rows / 2;
  for (Index first = rows.begin; first < rows.end; first += height) {
    const Range band{first, std::min(first + height, rows.end)};
    for_each_run<L>(columns, [&](auto run) SAMPAN_INLINE_LAMBDA {
      (prefetch<height * L::width>(matrices, band.end * columns + run.start * height), ...);
      body(run, band);
    });
  }
}

/// How many rows are summed in float before the sums move on to double.
inline constexpr Index block_rows = 256;

/// Two running sums for each column. They are padded to whole registers: a load waits long for a masked store.
template <class C>
struct BlockSums {
  C* first;
  C* second;

  template <class L>
  SAMPAN_INLINE void add(Index start, const L& to_first, const L& to_second) const {
    (L::load(first + start) + to_first).store(first + start);
    (L::load(second + start) + to_second).store(second + start);
  }
};

/// Two sums down each column of a matrix, taken by blocks and on several threads.
template <class C>
class ColumnSums {
 public:
  /// `add_block(rows, sums)` adds the terms of at most `block_rows` rows to a BlockSums.
  template <class AddBlock>
  ColumnSums(Index rows, Index columns, Index work_per_row, const AddBlock& add_block)
      : stride_(round_up(columns, widest_lanes)),
        parts_(part_count(rows, work_per_row)),
        totals_(parts_ * 2 * stride_) {
    const Index size = 2 * stride_;
    const Scratch<C> blocks(parts_ * size);
    parallel_parts(parts_, [&](int part) {
      C* const block = blocks.data() + part * size;
      double* const totals = totals_.data() + part * size;
      std::fill_n(totals, size, 0.0);
      const Range share = share_of(rows, part, parts_);
      for (Index first = share.begin; first < share.end; first += block_rows) {
        std::fill_n(block, size, C{0});
        add_block(Range{first, std::min(first + block_rows, share.end)}, BlockSums<C>{block, block + stride_});
        for (Index i = 0; i < size; ++i) totals[i] += block[i];
      }
    });
    for (int part = 1; part < parts_; ++part) {
      for (Index i = 0; i < size; ++i) totals_[i] += totals_[part * size + i];
    }
  }

  double first(Index column) const { return totals_[column]; }
  double second(Index column) const { return totals_[stride_ + column]; }

 private:
  Index stride_;
  int parts_;
  Scratch<double> totals_;
};

}  // namespace sampan::detail::cpu
