// The GPU's one sort. Whatever needs an order is put in these terms, because each kind of sort is slow to compile.
#pragma once

#include <thrust/sort.h>

#include <concepts>
#include <cstdint>
#include <sampan/engine/cuda/for_each.cuh>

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

  SAMPAN_DEVICE void set(Index at, KeyedPlace entry) const {
    keys[at] = entry.key;
    places[at] = entry.place;
  }
};

/// Owns the memory of such a list.
class ScratchPlaces {
 public:
  ScratchPlaces(Cuda device, Index count) : keys_(count, device.memory()), places_(count, device.memory()) {}

  KeyedPlaces entries() const { return {keys_.data(), places_.data()}; }

 private:
  Scratch<std::int64_t> keys_;
  Scratch<Index> places_;
};

/// Queues a stable sort by ascending key. A template, so that a program that never sorts does not compile its kernels.
///
/// Keep the keys plain integers and pass no comparison: only then does Thrust run CUB's radix sort. Its merge sort has
/// a race on compute capability 9.0 and later in the CCCL of CUDA 13.0 (github.com/NVIDIA/cccl/issues/5297).
template <std::same_as<KeyedPlaces> Entries>
void sort_places(Cuda device, Entries entries, Index count) {
  if (count < 2) return;
  with_thrust(device, [entries, count](const auto& policy) {
    thrust::stable_sort_by_key(policy, entries.keys, entries.keys + count, entries.places);
  });
}

}  // namespace sampan::detail::nvidia
