// The GPU's one sort. Whatever needs an order is put in these terms, because each kind of sort is slow to compile.
#pragma once

#include <thrust/sort.h>

#include <concepts>
#include <cstdint>
#include <sampan/kernels/cuda/for_each.cuh>

namespace sampan::detail::nvidia {

/// An element of some array, with what it is sorted by.
struct KeyedPlace {
  std::int64_t key;
  Index place;
};

struct HasLowerKey {
  SAMPAN_HD bool operator()(const KeyedPlace& a, const KeyedPlace& b) const { return a.key < b.key; }
};

/// Queues a stable sort by ascending key. With a comparison of our own, Thrust runs CUB's merge sort, which only
/// launches kernels. A template, so that a program that never sorts does not compile them.
template <std::same_as<KeyedPlace> Entry>
void sort_places(Cuda device, Entry* entries, Index count) {
  if (count < 2) return;
  with_thrust(device, [entries, count](const auto& policy) {
    thrust::stable_sort(policy, entries, entries + count, HasLowerKey{});
  });
}

}  // namespace sampan::detail::nvidia
