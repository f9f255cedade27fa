// The GPU's one sort. Whatever needs an order is put in these terms, because each kind of sort is slow to compile.
#pragma once

#include <cstdint>
#include <sampan/engine/cuda/device.hpp>

namespace sampan::detail::nvidia {

/// An element of some array, with what it is sorted by.
struct KeyedPlace {
  std::int64_t key;
  Index place;
};

/// A list of them. The keys are an array of their own, as a radix sort needs.
struct KeyedPlaces {
  std::int64_t* keys;
  Index* places;

  SAMPAN_HD void set(Index at, KeyedPlace entry) const {
    keys[at] = entry.key;
    places[at] = entry.place;
  }
};

/// Queues a stable sort of KeyedPlaces by ascending key. A template, so that a program that never sorts does not
/// compile its kernels.
template <class Entries>
void sort_places(Cuda device, Entries entries, Index count);

/// Top-k sorts for a larger k. Up to here, reading the input once for each rank moves less memory than two sorts.
inline constexpr Index most_selected_ranks = 16;

}  // namespace sampan::detail::nvidia
