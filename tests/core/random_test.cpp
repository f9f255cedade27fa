#include <array>
#include <cstdint>
#include <sampan/core/random.hpp>
#include <set>

#include "support/catch.hpp"

namespace sampan::detail {
namespace {

using RandomWords = std::array<std::uint32_t, 4>;

// The known answers that come with Random123, the generator's own implementation.
TEST_CASE("Philox gives the published answers") {
  CHECK(std::to_array(philox(0, 0, 0).words) == RandomWords{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  constexpr std::uint64_t ones = ~std::uint64_t{0};
  CHECK(std::to_array(philox(ones, ones, ones).words) == RandomWords{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(std::to_array(philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e).words) ==
        RandomWords{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE("seed, step, call, sample and position each change the random words") {
  std::set<RandomWords> seen;
  for (std::uint64_t bits = 0; bits < 32; ++bits) {
    const RandomStream stream({.seed = bits & 1, .step = bits >> 1 & 1, .call = bits >> 2 & 1});
    seen.insert(std::to_array(stream.block(static_cast<Index>(bits >> 3 & 1), static_cast<Index>(bits >> 4)).words));
  }
  CHECK(seen.size() == 32);
}

TEST_CASE("the unit interval holds zero but not one") {
  CHECK(unit_interval(0) == 0);
  CHECK(unit_interval(0x80000000U) == 0.5F);
  CHECK(unit_interval(0xffffffffU) == 0x1.fffffep-1F);
}

TEST_CASE("the random state advances by calls and steps, and can be put back") {
  const RandomState before = random_state();
  manual_seed(5);
  CHECK(next_random_call() == RandomState{5, 0, 0});
  CHECK(next_random_call() == RandomState{5, 0, 1});
  advance_random_step();
  CHECK(next_random_call() == RandomState{5, 1, 0});
  manual_seed(6);
  CHECK(random_state() == RandomState{6, 0, 0});
  set_random_state({7, 8, 9});
  CHECK(next_random_call() == RandomState{7, 8, 9});
  set_random_state(before);
}

}  // namespace
}  // namespace sampan::detail
