// Sorting by integer keys on the CPU.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <sampan/core/config.hpp>
#include <utility>

namespace sampan::detail::cpu {

/// The places of `keys`, none of which is negative, in ascending order of key, and equal keys in their own order. The
/// result lies in one of the two arrays of `count` that it is given. A radix sort, over only the bytes that differ.
template <std::integral Key>
Index* sort_places(const Key* keys, Index count, Index* order, Index* spare) {
  Key differing = 0;
  for (Index place = 0; place < count; ++place) {
    differing |= keys[place] ^ keys[0];
    order[place] = place;
  }
  for (std::size_t shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    if (((differing >> shift) & 0xff) == 0) continue;
    const auto digit = [&](Index place) { return static_cast<std::size_t>((keys[place] >> shift) & 0xff); };
    std::array<Index, 256> starts{};
    for (Index place = 0; place < count; ++place) ++starts[digit(place)];
    Index before = 0;
    for (Index& start : starts) before += std::exchange(start, before);
    for (Index i = 0; i < count; ++i) spare[starts[digit(order[i])]++] = order[i];
    std::swap(order, spare);
  }
  return order;
}

}  // namespace sampan::detail::cpu
