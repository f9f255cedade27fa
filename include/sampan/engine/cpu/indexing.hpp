// Gathering, scattering and merging rows on the CPU. Threads share out the destinations, so none needs an atomic and
// every sum is taken in the order of its terms.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <sampan/core/device.hpp>
#include <sampan/core/error.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/long_sum.hpp>
#include <sampan/engine/problems/indexing.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {
namespace cpu {

inline void check_positions(const Picks& picks) {
  const Index count = picks.per_element ? picks.outer * picks.count * picks.inner : picks.count;
  for (Index i = 0; i < count; ++i) {
    if (picks.positions[i] >= 0 && picks.positions[i] < picks.extent) continue;
    fail<ValueError>(picks.operation, ": found the index ", picks.positions[i], " at element ", i,
                     " of the indices, but they must be in [0, ", picks.extent, ")");
  }
}

template <class C>
void add_run(C* to, const C* from, Index count) {
  if (count == 1) {
    *to += *from;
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

/// Adds what falls in `owned`, a range of the source's outer * extent rows.
template <class C>
void scatter_into(const ScatterAdd<C>& scatter, Range owned) {
  const Picks picks = scatter.picks;
  const Index inner = picks.inner;
  // Where each element has its own position, it is a row of its own.
  RowSums<C> sums(scatter.source, picks.per_element ? Range{owned.begin * inner, owned.end * inner} : owned,
                  picks.per_element ? 1 : inner, picks.count);
  for (Index outer = owned.begin / picks.extent; outer * picks.extent < owned.end; ++outer) {
    for (Index pick = 0; pick < picks.count; ++pick) {
      const Index from = (scatter.shared != nullptr ? scatter.shared[pick] : outer * picks.count + pick) * inner;
      if (!picks.per_element) {
        const Index row = outer * picks.extent + picks.positions[pick];
        if (row >= owned.begin && row < owned.end) sums.add(row, scatter.picked + from);
        continue;
      }
      for (Index i = 0; i < inner; ++i) {
        const Index row = outer * picks.extent + picks.positions[from + i];
        if (row >= owned.begin && row < owned.end) sums.add(row * inner + i, scatter.picked[from + i]);
      }
    }
  }
  sums.finish();
}

template <class C>
void scatter_add(const ScatterAdd<C>& scatter) {
  const Picks& picks = scatter.picks;
  const int parts = part_count(picks.outer * picks.count, 2 * picks.inner);
  parallel_parts(parts, [&](int part) { scatter_into(scatter, share_of(picks.outer * picks.extent, part, parts)); });
}

/// The places of `rows` in ascending order of row, and equal rows in their own order. The result lies in one of the
/// two arrays of `count` that it is given. A radix sort, over only the bytes that some row uses.
inline Index* sort_places(const std::int64_t* rows, Index count, Index* order, Index* spare) {
  std::int64_t used_bits = 0;
  for (Index place = 0; place < count; ++place) {
    if (rows[place] < 0) {
      fail<ValueError>("merging a sparse gradient: found the row ", rows[place], " at element ", place,
                       ", but rows cannot be negative");
    }
    used_bits |= rows[place];
    order[place] = place;
  }
  for (int shift = 0; shift < 64 && (used_bits >> shift) != 0; shift += 8) {
    const auto digit = [&](Index place) { return static_cast<std::size_t>((rows[place] >> shift) & 0xff); };
    std::array<Index, 256> starts{};
    for (Index place = 0; place < count; ++place) ++starts[digit(place)];
    Index before = 0;
    for (Index& start : starts) before += std::exchange(start, before);
    for (Index i = 0; i < count; ++i) spare[starts[digit(order[i])]++] = order[i];
    std::swap(order, spare);
  }
  return order;
}

template <class C>
void merge_rows(const MergeRows<C>& merge) {
  const Index count = merge.count;
  const Index width = merge.width;
  const Scratch<Index> places(2 * count);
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
  const Index inner = picks.inner;
  if (inner == 0) return;
  cpu::parallel_for(picks.outer * picks.count, picks.per_element ? 4 * inner : inner + 4, [&](cpu::Range rows) {
    Index pick = rows.begin % picks.count;
    const T* source = gather.source + rows.begin / picks.count * picks.extent * inner;
    for (Index at = rows.begin * inner; at < rows.end * inner; at += inner) {
      if (picks.per_element) {
        for (Index i = 0; i < inner; ++i) gather.picked[at + i] = source[picks.positions[at + i] * inner + i];
      } else if (inner == 1) {
        gather.picked[at] = source[picks.positions[pick]];
      } else {
        std::copy_n(source + picks.positions[pick] * inner, inner, gather.picked + at);
      }
      if (++pick == picks.count) {
        pick = 0;
        source += picks.extent * inner;
      }
    }
  });
}

inline void launch(Cpu /*device*/, const CheckPicks& check) { cpu::check_positions(check.picks); }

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
  cpu::scatter_add<Compute<T>>({picks, picked.data(), source.data(), scatter.shared});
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
