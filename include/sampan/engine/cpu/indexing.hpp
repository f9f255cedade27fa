// Gathering, scattering and merging rows on the CPU. Threads share out the destinations, so none needs an atomic and
// every sum is taken in the order of its terms.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/core/device.hpp>
#include <sampan/core/error.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/cpu/sort.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/long_sum.hpp>
#include <sampan/engine/problems/indexing.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {
namespace cpu {

/// A template, so that only programs that pick compile it.
template <class P>
SAMPAN_NOINLINE void check_positions(const P& picks) {
  const Index count = picks.per_element ? picks.outer * picks.count * picks.inner : picks.count;
  const auto is_outside = [extent = static_cast<std::uint64_t>(picks.extent)](std::int64_t position)
                              SAMPAN_INLINE_LAMBDA { return static_cast<std::uint64_t>(position) >= extent; };
  Index passed = 0;
  with_lanes<float>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    Index first = 0;
    for (; first + element_block <= count; first += element_block) {
      Index outside = 0;
      for (Index i = 0; i < element_block; ++i) outside += is_outside(picks.positions[first + i]) ? 1 : 0;
      if (outside > 0) break;
    }
    passed = first;
  });
  for (Index i = passed; i < count; ++i) {
    if (!is_outside(picks.positions[i])) continue;
    fail<ValueError>(picks.operation, ": found the index ", picks.positions[i], " at element ", i,
                     " of the indices, but they must be in [0, ", picks.extent, ")");
  }
}

/// Short runs are not worth a call.
template <class T>
SAMPAN_INLINE void copy_run(T* to, const T* from, Index count) {
  if (count > 4) return convert_run(to, from, count);
  SAMPAN_UNROLL
  for (Index i = 0; i < 4; ++i) {
    if (i < count) to[i] = from[i];
  }
}

/// Covers some of the picked array's outer * count rows.
template <class T>
void gather_rows(const Gather<T>& gather, Range rows) {
  const auto [operation, outer, extent, count, inner, per_element, positions] = gather.picks;
  const T* source = gather.source + rows.begin / count * extent * inner;
  Index first = rows.begin % count;
  for (Index row = rows.begin; row < rows.end; source += extent * inner, first = 0) {
    const Index picks = std::min(count - first, rows.end - row);
    const std::int64_t* const own = positions + (per_element ? row * inner : first);
    T* const picked = gather.picked + row * inner;
    if (inner == 1) {
      for (Index pick = 0; pick < picks; ++pick) picked[pick] = source[own[pick]];
    } else if (per_element) {
      for (Index at = 0; at < picks * inner; at += inner) {
        for (Index i = 0; i < inner; ++i) picked[at + i] = source[own[at + i] * inner + i];
      }
    } else {
      for (Index pick = 0; pick < picks; ++pick) copy_run(picked + pick * inner, source + own[pick] * inner, inner);
    }
    row += picks;
  }
}

template <class C>
void add_run(C* to, const C* from, Index count) {
  if (count <= 4) {
    for (Index i = 0; i < count; ++i) to[i] += from[i];
    return;
  }
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    for_each_run<L>(count, [=](auto run) SAMPAN_INLINE_LAMBDA { run.store(to, run.load(to) + run.load(from)); });
  });
}

/// Adds to a range of a matrix's rows, in any order. A row that has had a block of terms is set aside and starts again,
/// and `finish` adds the blocks in the same way, so the error grows only with the logarithm of the number of terms.
template <class C>
class RowSums {
 public:
  RowSums(C* matrix, Range rows, Index width, Index most_terms)
      : matrix_(matrix), first_(rows.begin), width_(width), terms_(most_terms > sum_block ? rows.size() : 0) {}

  void add(Index row, const C* values) {
    add_run(matrix_ + row * width_, values, width_);
    count_term(row);
  }

  /// For rows of one element.
  void add(Index row, C value) {
    matrix_[row] += value;
    count_term(row);
  }

  SAMPAN_NOINLINE void finish() {
    while (!rows_.empty()) {
      const std::vector<Index> rows = std::exchange(rows_, {});
      const std::vector<C> blocks = std::exchange(blocks_, {});
      for (Index i = 0; i < std::ssize(rows); ++i) add(rows[i], blocks.data() + i * width_);
    }
  }

 private:
  void count_term(Index row) {
    if (!terms_.empty() && ++terms_[row - first_] == sum_block) [[unlikely]] {
      set_aside(row);
    }
  }

  SAMPAN_NOINLINE void set_aside(Index row) {
    C* const sums = matrix_ + row * width_;
    rows_.push_back(row);
    blocks_.insert(blocks_.end(), sums, sums + width_);
    std::fill_n(sums, width_, C{0});
    terms_[row - first_] = 0;
  }

  C* matrix_;
  Index first_;
  Index width_;
  std::vector<std::uint16_t> terms_;  ///< since each row was last set aside
  std::vector<Index> rows_;
  std::vector<C> blocks_;
};

/// Adds the whole rows that fall in `owned`, a range of the source's outer * extent rows.
template <class C>
void scatter_rows(const ScatterAdd<C>& scatter, Range owned) {
  const Picks picks = scatter.picks;
  RowSums<C> sums(scatter.source, owned, picks.inner, picks.count);
  for (Index outer = owned.begin / picks.extent; outer * picks.extent < owned.end; ++outer) {
    for (Index pick = 0; pick < picks.count; ++pick) {
      const Index from = scatter.shared != nullptr ? scatter.shared[pick] : outer * picks.count + pick;
      const Index row = outer * picks.extent + picks.positions[pick];
      if (row >= owned.begin && row < owned.end) sums.add(row, scatter.picked + from * picks.inner);
    }
  }
  sums.finish();
}

/// Calls `add(place, value)` for each element that falls in the rows `owned`. Places count from their start.
template <class C, class Add>
void for_each_scattered(const ScatterAdd<C>& scatter, Range owned, const Add& add) {
  const Index extent = scatter.picks.extent;
  const Index count = scatter.picks.count;
  const Index inner = scatter.picks.inner;
  const std::int64_t* const positions = scatter.picks.positions;
  const C* const values = scatter.picked;
  const auto size = static_cast<std::uint64_t>(owned.size() * inner);
  for (Index outer = owned.begin / extent; outer * extent < owned.end; ++outer) {
    const Index start = (outer * extent - owned.begin) * inner;
    const auto add_at = [&](Index at, Index place) SAMPAN_INLINE_LAMBDA {
      if (static_cast<std::uint64_t>(place) < size) add(place, values[at]);
    };
    const Range picks{outer * count, (outer + 1) * count};
    for (Index pick = picks.begin; inner == 1 && pick < picks.end; ++pick) add_at(pick, start + positions[pick]);
    for (Index at = picks.begin * inner; inner > 1 && at < picks.end * inner; at += inner) {
      for (Index i = 0; i < inner; ++i) add_at(at + i, start + positions[at + i] * inner + i);
    }
  }
}

/// The same as scatter_rows, where each element has its own position. Means, and long sums of floats that reach much of
/// the source, are taken in double.
template <class C>
void scatter_elements(const ScatterAdd<C>& scatter, Range owned) {
  const Index inner = scatter.picks.inner;
  const Index extent = scatter.picks.extent;
  const Index count = scatter.picks.count;
  if (C* const target = scatter.source + owned.begin * inner; !scatter.averages) {
    if (count <= sum_block) {
      return for_each_scattered(scatter, owned, [target](Index place, C value) { target[place] += value; });
    }
    if (std::same_as<C, double> || 4 * count < extent) {
      RowSums<C> sums(target, {0, owned.size() * inner}, 1, count);
      for_each_scattered(scatter, owned, [&](Index place, C value) { sums.add(place, value); });
      return sums.finish();
    }
  }
  const Index step = divide_up(1024, extent * inner) * extent;
  const Index most = std::min(step, owned.size()) * inner;
  const Scratch<double> wide_sums(most);
  const Scratch<std::int32_t> whole_counts(scatter.averages ? most : 0);
  const Scratch<C> terms(scatter.averages ? 2 * most : 0);
  double* const sums = wide_sums.data();
  std::int32_t* const counts = whole_counts.data();
  for (Range rows{0, owned.begin}; rows.end < owned.end;) {
    rows = {rows.end, std::min(owned.end, rows.end / step * step + step)};
    C* const target = scatter.source + rows.begin * inner;
    const Index size = rows.size() * inner;
    if (!scatter.averages) {
      convert_run(sums, target, size);
      for_each_scattered(scatter, rows, [sums](Index place, C value) { sums[place] += value; });
      convert_run(target, sums, size);
      continue;
    }
    std::fill_n(sums, size, 0.0);
    std::fill_n(counts, size, 0);
    for_each_scattered(scatter, rows, [=](Index place, C value) { sums[place] += value, ++counts[place]; });
    convert_run(terms.data(), sums, size);
    convert_run(terms.data() + size, counts, size);
    with_lanes<C>([=, totals = terms.data()]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      for_each_run<L>(size, [=](auto run) SAMPAN_INLINE_LAMBDA {
        const L number = run.load(totals + size);
        run.store(target, where(number > L(0), run.load(totals) / number, run.load(target)));
      });
    });
  }
}

template <class C>
void scatter_add(const ScatterAdd<C>& scatter) {
  const Picks& picks = scatter.picks;
  const int parts = part_count(picks.outer * picks.count, 2 * picks.inner);
  parallel_parts(parts, [&](int part) {
    const Range owned = share_of(picks.outer * picks.extent, part, parts);
    if (owned.size() > 0) picks.per_element ? scatter_elements(scatter, owned) : scatter_rows(scatter, owned);
  });
}

template <class C>
void merge_rows(const MergeRows<C>& merge) {
  const Index count = merge.count;
  const Index width = merge.width;
  const Scratch<Index> places(2 * count);
  for (Index place = 0; place < count; ++place) {
    if (merge.rows[place] >= 0) continue;
    fail<ValueError>("merging a sparse gradient: found the row ", merge.rows[place], " at element ", place,
                     ", but rows cannot be negative");
  }
  Index* const order = sort_places(merge.rows, count, places.data(), places.data() + count);

  // Merged row i is the sum of the values at order[starts[i]] up to order[starts[i + 1]].
  const Scratch<Index> starts(merge.places() + 1);
  Index distinct = 0;
  for (Index i = 0; i < count; ++i) {
    const std::int64_t row = merge.rows[order[i]];
    if (distinct > 0 && row == merge.merged_rows[distinct - 1]) continue;
    if (distinct == merge.places()) fail<ValueError>("merging a sparse gradient: it has more rows than its table");
    merge.merged_rows[distinct] = row;
    starts[distinct++] = i;
  }
  starts[distinct] = count;
  for (Index i = 0; merge.sources != nullptr && i < count; ++i) order[i] = merge.sources[order[i]];
  std::fill(merge.merged_rows + distinct, merge.merged_rows + merge.places(), no_row);

  const int parts = part_count(count, 2 * width);
  parallel_parts(parts, [&](int part) {
    const Range used = share_of(distinct, part, parts);
    Index most_terms = 0;
    for (Index row = used.begin; row < used.end; ++row)
      most_terms = std::max(most_terms, starts[row + 1] - starts[row]);
    RowSums<C> sums(merge.merged_values, used, width, most_terms);
    for (Index row = used.begin; row < used.end; ++row) {
      std::copy_n(merge.values + order[starts[row]] * width, width, merge.merged_values + row * width);
      for (Index i = starts[row] + 1; i < starts[row + 1]; ++i) sums.add(row, merge.values + order[i] * width);
    }
    sums.finish();
    const Range unused = share_of((merge.places() - distinct) * width, part, parts);
    std::fill_n(merge.merged_values + distinct * width + unused.begin, unused.size(), C{0});
  });
}

}  // namespace cpu

template <Element T>
void launch(Cpu /*device*/, const Gather<T>& gather) {
  const Picks& picks = gather.picks;
  cpu::check_positions(picks);
  if (picks.inner == 0) return;
  cpu::parallel_for(picks.outer * picks.count, picks.per_element ? 2 * picks.inner : picks.inner + 2,
                    [&](cpu::Range rows) { cpu::gather_rows(gather, rows); });
}

template <std::same_as<CheckPicks> Check>
void launch(Cpu /*device*/, const Check& check) {
  cpu::check_positions(check.picks);
}

template <Element T>
void launch(Cpu /*device*/, const TakeRows<T>& take) {
  cpu::parallel_for(take.count, take.width + 4, [&](cpu::Range rows) {
    for (Index row = rows.begin; row < rows.end; ++row) {
      if (const Index from = take.positions[row]; from >= 0) {
        std::copy_n(take.source + from * take.width, take.width, take.taken + row * take.width);
      } else {
        std::fill_n(take.taken + row * take.width, take.width, take.filler);
      }
    }
  });
}

template <Floating T>
void launch(Cpu /*device*/, const ScatterAdd<T>& scatter) {
  const Picks& picks = scatter.picks;
  cpu::check_positions(picks);
  const Index picked_size = picks.outer * picks.count * picks.inner;
  if (picked_size == 0) return;
  const Index source_size = picks.outer * picks.extent * picks.inner;
  const cpu::WideInput<T> picked(scatter.picked,
                                 scatter.shared != nullptr ? scatter.shared_rows * picks.inner : picked_size);
  const cpu::WideOutput<T> source(scatter.source, source_size);
  if constexpr (SmallFloat<T>) cpu::convert_all(source.data(), scatter.source, source_size);
  cpu::scatter_add<Compute<T>>({picks, picked.data(), source.data(), scatter.shared, 0, scatter.averages});
  source.commit();
}

template <Floating T>
void launch(Cpu /*device*/, const MergeRows<T>& merge) {
  const cpu::WideInput<T> values(merge.values,
                                 (merge.sources != nullptr ? merge.source_rows : merge.count) * merge.width);
  const cpu::WideOutput<T> merged(merge.merged_values, merge.places() * merge.width);
  cpu::merge_rows<Compute<T>>({merge.count, merge.width, merge.rows, values.data(), merge.merged_rows, merged.data(),
                               merge.sources, merge.source_rows, merge.most_rows});
  merged.commit();
}

}  // namespace sampan::detail
