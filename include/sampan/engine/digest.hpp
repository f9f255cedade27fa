// Digests, by which a change to an array is noticed where no version counts it.
#pragma once

#include <bit>
#include <cstdint>
#include <sampan/core/array.hpp>

namespace sampan::detail {

/// Each step is a bijection, so a change to a single word always changes the result.
constexpr std::uint64_t digest_with(std::uint64_t digest, std::uint64_t word) {
  return std::rotl((digest ^ word) * 0x9E3779B97F4A7C15U, 29) + 1;
}

std::uint64_t digest_with(std::uint64_t digest, const Dims& dims);

/// Takes in every element. Those on a GPU are left out, since reading them would stall it.
std::uint64_t digest_with_elements(std::uint64_t digest, const Array& array);

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/impl/digest.ipp>
#endif
