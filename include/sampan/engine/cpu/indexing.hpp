// Gathering, scattering and merging rows on the CPU. Threads share out the destinations, so none needs an atomic and
// every sum is taken in the order of its terms.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/core/device.hpp>
#include <sampan/core/error.hpp>
#include <sampan/engine/cpu/copy_tile.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/cpu/rows.hpp>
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
      const Index bytes = inner * Index{sizeof(T)};
      copy_rows(
          {reinterpret_cast<std::byte*>(picked), bytes, reinterpret_cast<const std::byte*>(source), bytes, bytes, own},
          picks);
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
void for_each_scattered(const ScatterAdd<C>& scatter, Range owned, Add add) {
  const Index extent = scatter.picks.extent;
  const Index count = scatter.picks.count;
  const Index inner = scatter.picks.inner;
  const std::int64_t* const positions = scatter.picks.positions;
  const C* const values = scatter.picked;
  if (inner == 1 && owned.begin % extent == 0 && owned.end % extent == 0) {
    // Along the last axis, with no place that another part owns.
    Index at = owned.begin / extent * count;
    for (Index start = 0; start < owned.size(); start += extent) {
      const auto add_next = [&]() SAMPAN_INLINE_LAMBDA { add(start + positions[at], values[at]), ++at; };
      if ((count & 1) != 0) add_next();
      if ((count & 2) != 0) add_next(), add_next();
      for (Index fours = count / 4; fours > 0; --fours) add_next(), add_next(), add_next(), add_next();
    }
    return;
  }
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

/// A sum and its number of terms, side by side so that one instruction adds to both.
SAMPAN_INLINE void add_to_pair(double* pair, double term) {
  using Pair [[gnu::vector_size(16)]] = double;
  *reinterpret_cast<Pair*>(pair) += Pair{term, 1};
}

/// Divides each of `count` such pairs, which are padded to whole registers, and clears them. Where there are no terms,
/// `means` keeps its value.
template <class C>
void take_means(double* pairs, Index count, C* means) {
  with_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    for_each_run<L>(count, [=](auto run) SAMPAN_INLINE_LAMBDA {
      double* const own = pairs + 2 * run.start;
      C sums[L::width];
      C terms[L::width];
      for (Index i = 0; i < L::width; ++i) {
        sums[i] = static_cast<C>(own[2 * i]);
        terms[i] = static_cast<C>(own[2 * i + 1]);
      }
      SAMPAN_UNROLL
      for (Index i = 0; i < 2 * L::width; ++i) own[i] = 0;
      const L number = L::load(terms);
      run.store(means, where(number > L(0), L::load(sums) / number, run.load(means)));
    });
  });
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
  const Index room = scatter.averages ? 2 * round_up(most, widest_lanes) : most;
  const Scratch<double> wide_sums(room);
  double* const sums = wide_sums.data();
  if (scatter.averages) std::fill_n(sums, room, 0.0);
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
    for_each_scattered(scatter, rows, [sums](Index place, C value) { add_to_pair(sums + 2 * place, value); });
    take_means(sums, size, target);
  }
}

template <std::floating_point C>
void scatter_add(const ScatterAdd<C>& scatter) {
  const Picks& picks = scatter.picks;
  const int parts = part_count(picks.outer * picks.count, 2 * picks.inner);
  parallel_parts(parts, [&](int part) {
    const Range owned = share_of(picks.outer * picks.extent, part, parts);
    if (owned.size() > 0) picks.per_element ? scatter_elements(scatter, owned) : scatter_rows(scatter, owned);
  });
}

/// For long rows. The picks are taken in the order of their positions, so that only one row at a time is widened.
template <SmallFloat T>
void scatter_sorted_rows(const ScatterAdd<T>& scatter) {
  const Picks& picks = scatter.picks;
  const Index width = picks.inner;
  const Scratch<Index> places(2 * picks.count);
  const Index* const order = sort_places(picks.positions, picks.count, places.data(), places.data() + picks.count);
  const auto position = [&](Index i) { return picks.positions[order[i]]; };
  parallel_for(picks.outer * picks.count, 2 * width, [&](Range items) {
    const Scratch<float> wide(2 * width);
    for (Index item = items.begin; item < items.end; ++item) {
      const Index outer = item / picks.count;
      Range equal{item % picks.count, item % picks.count};
      if (equal.begin > 0 && position(equal.begin - 1) == position(equal.begin)) continue;  // the first took them all
      while (equal.end < picks.count && position(equal.end) == position(equal.begin)) ++equal.end;
      T* const row = scatter.source + (outer * picks.extent + position(equal.begin)) * width;
      convert_run(wide.data(), row, width);
      RowSums<float> sums(wide.data(), {0, 1}, width, equal.size());
      for (Index i = equal.begin; i < equal.end; ++i) {
        const Index from = scatter.shared != nullptr ? scatter.shared[order[i]] : outer * picks.count + order[i];
        convert_run(wide.data() + width, scatter.picked + from * width, width);
        sums.add(0, wide.data() + width);
      }
      sums.finish();
      convert_run(row, wide.data(), width);
    }
  });
}

/// Adds in float, and rounds once. The widened copies are kept small enough for the cache where that is possible.
template <SmallFloat T>
void scatter_add(const ScatterAdd<T>& scatter) {
  const Picks& picks = scatter.picks;
  if (!picks.per_element && picks.inner >= 2 * element_block) return scatter_sorted_rows(scatter);
  const Index picked_size = (scatter.shared != nullptr ? scatter.shared_rows : picks.count) * picks.inner;
  const Index source_size = picks.extent * picks.inner;
  const auto add = [&](Index first, Index count) {
    Picks own = picks;
    own.outer = count;
    if (picks.per_element) own.positions += first * picked_size;
    const WideInput<T> picked(scatter.picked + first * picked_size, count * picked_size);
    const WideOutput<T> source(scatter.source + first * source_size, count * source_size);
    convert_all(source.data(), scatter.source + first * source_size, count * source_size);
    scatter_add(ScatterAdd<float>{own, picked.data(), source.data(), scatter.shared, 0, scatter.averages});
    source.commit();
  };
  if (picks.outer < num_threads()) return add(0, picks.outer);  // the threads share each matrix
  parallel_for(picks.outer, picked_size + source_size,
               [&](Range outers) { for_each_wide_block<T>(outers, picked_size + source_size, add); });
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
  if (picks.outer * picks.count * picks.inner > 0) cpu::scatter_add(scatter);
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
