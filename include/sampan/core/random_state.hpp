// A place in a random stream, and the generator that turns it into numbers.
#pragma once

#include <cstdint>
#include <sampan/core/config.hpp>

namespace sampan {

/// Everything needed to continue the random stream.
struct RandomState {
  std::uint64_t seed = 0;
  std::uint64_t step = 0;  ///< advanced by each optimizer step
  std::uint64_t call = 0;  ///< advanced by each random operation, and reset by a step

  friend bool operator==(const RandomState&, const RandomState&) = default;
};

namespace detail {

struct RandomBlock {
  std::uint32_t words[4];  // NOLINT(modernize-avoid-c-arrays): device code cannot index a std::array
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3", 2011).
SAMPAN_HD RandomBlock philox(std::uint64_t key, std::uint64_t counter_low, std::uint64_t counter_high) {
  auto a = static_cast<std::uint32_t>(counter_low);
  auto b = static_cast<std::uint32_t>(counter_low >> 32);
  auto c = static_cast<std::uint32_t>(counter_high);
  auto d = static_cast<std::uint32_t>(counter_high >> 32);
  auto key_low = static_cast<std::uint32_t>(key);
  auto key_high = static_cast<std::uint32_t>(key >> 32);
  SAMPAN_UNROLL
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t from_a = std::uint64_t{0xD2511F53U} * a;
    const std::uint64_t from_c = std::uint64_t{0xCD9E8D57U} * c;
    a = static_cast<std::uint32_t>(from_c >> 32) ^ b ^ key_low;
    b = static_cast<std::uint32_t>(from_c);
    c = static_cast<std::uint32_t>(from_a >> 32) ^ d ^ key_high;
    d = static_cast<std::uint32_t>(from_a);
    key_low += 0x9E3779B9U;
    key_high += 0xBB67AE85U;
  }
  return {{a, b, c, d}};
}

}  // namespace detail
}  // namespace sampan
