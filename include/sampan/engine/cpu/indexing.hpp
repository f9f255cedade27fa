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
#include <sampan/engine/problems/indexing.hpp>
#include <utility>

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

/// Adds what falls in `owned`, a range of the source's outer * extent rows.
template <class C>
void scatter_into(const Picks& picks, const C* picked, C* source, Range owned) {
  const Index inner = picks.inner;
  for (Index outer = owned.begin / picks.extent; outer * picks.extent < owned.end; ++outer) {
    for (Index pick = 0; pick < picks.count; ++pick) {
      const Index from = (outer * picks.count + pick) * inner;
      if (!picks.per_element) {
        const Index row = outer * picks.extent + picks.positions[pick];
        if (row >= owned.begin && row < owned.end) add_run(source + row * inner, picked + from, inner);
        continue;
      }
      for (Index i = 0; i < inner; ++i) {
        const Index row = outer * picks.extent + picks.positions[from + i];
        if (row >= owned.begin && row < owned.end) source[row * inner + i] += picked[from + i];
      }
    }
  }
}

template <class C>
void scatter_add(const Picks& picks, const C* picked, C* source) {
  const int parts = part_count(picks.outer * picks.count, 2 * picks.inner);
  parallel_parts(
      parts, [&](int part) { scatter_into(picks, picked, source, share_of(picks.outer * picks.extent, part, parts)); });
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
  const Scratch<Index> starts(count + 1);
  Index distinct = 0;
  for (Index i = 0; i < count; ++i) {
    const std::int64_t row = merge.rows[order[i]];
    if (distinct > 0 && row == merge.merged_rows[distinct - 1]) continue;
    merge.merged_rows[distinct] = row;
    starts[distinct++] = i;
  }
  starts[distinct] = count;
  for (Index i = 0; merge.sources != nullptr && i < count; ++i) order[i] = merge.sources[order[i]];
  std::fill(merge.merged_rows + distinct, merge.merged_rows + count, no_row);

  const int parts = part_count(count, 2 * width);
  parallel_parts(parts, [&](int part) {
    const Range used = share_of(distinct, part, parts);
    for (Index row = used.begin; row < used.end; ++row) {
      C* const sum = merge.merged_values + row * width;
      std::copy_n(merge.values + order[starts[row]] * width, width, sum);
      for (Index i = starts[row] + 1; i < starts[row + 1]; ++i) add_run(sum, merge.values + order[i] * width, width);
    }
    const Range unused = share_of((count - distinct) * width, part, parts);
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
  const cpu::WideInput<T> picked(scatter.picked, picked_size);
  const cpu::WideOutput<T> source(scatter.source, source_size);
  if constexpr (SmallFloat<T>) cpu::convert_all(source.data(), scatter.source, source_size);
  cpu::scatter_add(picks, picked.data(), source.data());
  source.commit();
}

template <Floating T>
void launch(Cpu /*device*/, const MergeRows<T>& merge) {
  const cpu::WideInput<T> values(merge.values,
                                 (merge.sources != nullptr ? merge.source_rows : merge.count) * merge.width);
  const cpu::WideOutput<T> merged(merge.merged_values, merge.count * merge.width);
  cpu::merge_rows<Compute<T>>(
      {merge.count, merge.width, merge.rows, values.data(), merge.merged_rows, merged.data(), merge.sources});
  merged.commit();
}

}  // namespace sampan::detail
