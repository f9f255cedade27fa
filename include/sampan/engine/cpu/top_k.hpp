// The positions of the best values of each row, on the CPU.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/reduce.hpp>
#include <sampan/engine/cpu/sort.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/problems/reduce.hpp>
#include <type_traits>

namespace sampan::detail {
namespace cpu {

/// Whether `a` is strictly better than `b`. NaN is the largest value.
template <class C>
SAMPAN_INLINE bool outranks(C a, C b, bool largest) {
  const Lane<C> high = largest ? a : b;
  const Lane<C> low = largest ? b : a;
  return !(high <= low) && low == low;  // NOLINT(misc-redundant-expression)
}

/// Rows that are longer than this are searched with vectors first.
inline constexpr Index search_block = 64;

/// The columns among which the best of a row lies: unless NaN is in the way, only that one.
template <class C>
Range best_block(const C* row, Index columns, bool largest) {
  Range found{0, columns};
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    C best = 0;
    for (Index first = 0; first < columns; first += search_block) {
      const Index count = std::min(search_block, columns - first);
      const C extreme =
          largest ? reduce_run<L, MaxReducer>(row + first, count) : reduce_run<L, MinReducer>(row + first, count);
      if (!largest && is_nan(extreme)) {  // NaN hides the block's least value
        found = {0, columns};
        return;
      }
      if (first == 0 || outranks(extreme, best, largest)) {
        best = extreme;
        found = {first, first + count};
      }
    }
    if (is_nan(best)) return;
    while (Lane<C>(row[found.begin]) != Lane<C>(best)) ++found.begin;
    found.end = found.begin + 1;
  });
  return found;
}

/// Keeps the best k so far in a heap with the worst on top, so that most values cost one comparison.
template <class C>
SAMPAN_NOINLINE void select_best(const C* row, Index columns, Index k, bool largest, std::int64_t* positions) {
  const auto comes_first = [&](std::int64_t a, std::int64_t b) {
    return a < b ? !outranks(row[b], row[a], largest) : outranks(row[a], row[b], largest);
  };
  for (Index column = 0; column < columns; ++column) {
    if (column >= k) {
      if (!outranks(row[column], row[positions[0]], largest)) continue;
      std::pop_heap(positions, positions + k, comes_first);
    }
    const Index held = std::min(column + 1, k);
    positions[held - 1] = column;
    std::push_heap(positions, positions + held, comes_first);
  }
  std::sort_heap(positions, positions + k, comes_first);
}

template <class C>
using SortKey = std::conditional_t<sizeof(C) <= 4, std::uint32_t, std::uint64_t>;

/// An integer that ascends as `value` does. NaN comes last, and the two zeros are equal.
template <class C>
SortKey<C> sort_key(C value) {
  using Key = SortKey<C>;
  constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::floating_point<C>) {
    const Key bits = bits_as<Key>(value);
    const Key negative = Key{0} - (bits >> (8 * sizeof(Key) - 1));
    return is_nan(value) ? ~Key{0} : sign + (((bits & ~sign) ^ negative) - negative);
  } else {
    return static_cast<Key>(static_cast<std::make_signed_t<Key>>(value)) ^ sign;
  }
}

/// Without a branch, which a short row would mispredict at every other value.
template <class C>
Index best_among(const C* row, Range columns, bool largest) {
  const SortKey<C> flip = largest ? ~SortKey<C>{0} : 0;
  Index best = columns.begin;
  SortKey<C> least = sort_key(row[best]) ^ flip;
  for (Index column = best + 1; column < columns.end; ++column) {
    const SortKey<C> key = sort_key(row[column]) ^ flip;
    best = std::max(best, column & -Index{key < least});
    least = std::min(least, key);
  }
  return best;
}

/// Ranking takes time with the square of a row's length, and pays for up to so many registers.
inline constexpr Index ranked_registers = 8;

/// For short rows: a value's place is the number of those that come before it.
template <std::same_as<float> C>
void rank_rows(const TopK<C>& shared, Range rows) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const TopK<C> top = shared;
    for (Index at = rows.begin; at < rows.end; ++at) {
      const C* const row = top.x + at * top.columns;
      std::int64_t* const positions = top.positions + at * top.k;
      std::int64_t order[ranked_registers * widest_lanes];
      bool has_nan = false;
      for (Index first = 0; first < top.columns; first += L::width) {
        const Index count = std::min<Index>(L::width, top.columns - first);
        const L sign = top.largest ? 1 : -1;
        const L own = L::load(row + first, count) * sign;
        // Among equals the earlier comes first, which takes a look at each lane only within this register.
        L rank = 0;
        const auto count_if = [&](const auto& is_ahead) SAMPAN_INLINE_LAMBDA { rank += where(is_ahead, L(1), L(0)); };
        for (Index column = 0; column < first; ++column) count_if(sign * row[column] >= own);
        for (Index i = 0; i < count; ++i) {
          const L other = sign * row[first + i];
          count_if(other > own || (other == own && L::load(lane_numbers) > L(lane_numbers[i])));
        }
        for (Index column = first + count; column < top.columns; ++column) count_if(sign * row[column] > own);
        C ranks[L::width];
        rank.store(ranks);
        for (Index i = 0; i < count; ++i) {
          order[static_cast<Index>(ranks[i])] = first + i;
          has_nan = has_nan || is_nan(row[first + i]);
        }
      }
      if (has_nan) [[unlikely]] {
        select_best(row, top.columns, top.k, top.largest, positions);
      } else {
        for (Index i = 0; i < top.k; ++i) positions[i] = order[i];
      }
    }
  });
}

/// For a k that is so large a part of the row that a heap would be slower.
template <class C>
void sort_rows(const TopK<C>& top, Range rows) {
  const Index columns = top.columns;
  const Scratch<SortKey<C>> keys(columns);
  const Scratch<Index> places(2 * columns);
  for (Index at = rows.begin; at < rows.end; ++at) {
    const SortKey<C> flip = top.largest ? ~SortKey<C>{0} : 0;
    for (Index column = 0; column < columns; ++column) keys[column] = sort_key(top.x[at * columns + column]) ^ flip;
    std::copy_n(sort_places(keys.data(), columns, places.data(), places.data() + columns), top.k,
                top.positions + at * top.k);
  }
}

template <class C>
void top_k(const TopK<C>& top) {
  parallel_for(top.rows, (top.k == 1 ? 1 : 4) * top.columns, [&](Range rows) {
    if constexpr (std::same_as<C, float>) {
      if (top.k > 1 && top.columns <= std::min(8 * top.k, ranked_registers * lane_width<C>()))
        return rank_rows(top, rows);
    }
    if (top.k >= 32 && 16 * top.k >= top.columns) return sort_rows(top, rows);
    for (Index at = rows.begin; at < rows.end; ++at) {
      const C* const row = top.x + at * top.columns;
      if (top.k > 1) {
        select_best(row, top.columns, top.k, top.largest, top.positions + at * top.k);
        continue;
      }
      Range candidates{0, top.columns};
      if constexpr (std::same_as<C, float>) {
        if (top.columns > search_block) candidates = best_block(row, top.columns, top.largest);
      }
      top.positions[at] = best_among(row, candidates, top.largest);
    }
  });
}

}  // namespace cpu

template <Element T>
void launch(Cpu /*device*/, const TopK<T>& top) {
  if (top.k == 0) return;
  if constexpr (SmallFloat<T>) {
    const cpu::WideInput<T> x(top.x, top.rows * top.columns);
    cpu::top_k<float>({top.rows, top.columns, top.k, top.largest, x.data(), top.positions});
  } else {
    cpu::top_k(top);
  }
}

}  // namespace sampan::detail
