// The positions of the best values of each row, on a GPU: a reduction for each of a few, or else a sort.
#pragma once

#include <cstdint>
#include <sampan/engine/cuda/reduce.cuh>
#include <sampan/engine/cuda/sort.cuh>
#include <type_traits>

namespace sampan::detail {
namespace nvidia {

/// An integer that is ordered as `value` is. Both zeros are equal, and every NaN is above infinity.
template <class C>
SAMPAN_HD std::int64_t ordered_bits(C value) {
  if constexpr (std::is_integral_v<C>) {
    return value;
  } else {
    using Bits = std::conditional_t<sizeof(C) == sizeof(std::int32_t), std::int32_t, std::int64_t>;
    const C infinity = highest<C>;
    const Bits bits = bits_as<Bits>(value);
    const Bits magnitude = bits & highest<Bits>;
    if (magnitude > bits_as<Bits>(infinity)) return highest<Bits>;
    return bits < 0 ? -magnitude : magnitude;
  }
}

/// The better the element at `place`, the lower its key.
template <class T>
SAMPAN_HD KeyedPlace ranked(const TopK<T>& top, Index place) {
  const std::int64_t key = ordered_bits(convert<Compute<T>>(top.x[place]));
  return {top.largest ? ~key : key, place};
}

/// Finds each row's best element among those that come after the one of the rank before.
template <class T>
struct SelectRank {
  using Value = KeyedPlace;

  TopK<T> top;
  Index rank;

  SAMPAN_DEVICE static bool precedes(Value a, Value b) { return a.key != b.key ? a.key < b.key : a.place < b.place; }

  SAMPAN_DEVICE static Value identity() { return {highest<std::int64_t>, highest<Index>}; }
  SAMPAN_DEVICE static Value combine(Value a, Value b) { return precedes(b, a) ? b : a; }
  SAMPAN_DEVICE Value load(Index row, Index column, Index /*inner*/) const {
    const Value candidate = ranked(top, row * top.columns + column);
    if (rank == 0) return candidate;
    const Value previous = ranked(top, row * top.columns + top.positions[row * top.k + rank - 1]);
    return precedes(previous, candidate) ? candidate : identity();
  }
  SAMPAN_DEVICE void store(Index row, Value best) const {
    top.positions[row * top.k + rank] = best.place - row * top.columns;
  }
};

template <class T>
struct KeyByValue {
  TopK<T> top;
  KeyedPlaces entries;

  SAMPAN_DEVICE void operator()(Index place) const { entries.set(place, ranked(top, place)); }
};

struct KeyByRow {
  Index columns;
  KeyedPlaces entries;

  SAMPAN_DEVICE void operator()(Index at) const { entries.keys[at] = entries.places[at] / columns; }
};

struct TakeLeading {
  Index columns;
  Index k;
  const Index* places;
  std::int64_t* positions;

  SAMPAN_DEVICE void operator()(Index at) const {
    const Index first = at / k * columns;
    positions[at] = places[first + at % k] - first;
  }
};

/// Sorts all elements by value and then by row, which leaves each row in order.
template <class T>
void top_k_by_sorting(Cuda device, const TopK<T>& top) {
  const Index size = top.rows * top.columns;
  const ScratchPlaces scratch(device, size);
  const KeyedPlaces entries = scratch.entries();
  for_each_index(device, size, KeyByValue<T>{top, entries});
  sort_places(device, entries, size);
  if (top.rows > 1) {
    for_each_index(device, size, KeyByRow{top.columns, entries});
    sort_places(device, entries, size);
  }
  for_each_index(device, top.rows * top.k, TakeLeading{top.columns, top.k, entries.places, top.positions});
}

}  // namespace nvidia

template <Element T>
void launch(Cuda device, const TopK<T>& top) {
  if (top.rows == 0) return;
  if (top.k > nvidia::most_selected_ranks) return nvidia::top_k_by_sorting(device, top);
  for (Index rank = 0; rank < top.k; ++rank)
    nvidia::reduce_values(device, top.rows, top.columns, 1, nvidia::SelectRank<T>{top, rank});
}

}  // namespace sampan::detail
