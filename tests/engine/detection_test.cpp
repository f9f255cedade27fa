#include <cstdint>
#include <sampan/engine/cpu/detection.hpp>

#include "support/kernel_check.hpp"
#include "support/matching_trial.hpp"

namespace sampan::detail {

TEST_CASE("matching and mining agree with their references, ties and NaNs included") {
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    const test::MatchingTrial trial(seed, static_cast<Index>(seed % 5), static_cast<Index>(seed % 41));
    CHECK_CLOSE(trial.match(Cpu{}), trial.matches);
    CHECK_CLOSE(trial.mine(Cpu{}), trial.chosen);
  }
}

TEST_CASE("matching and mining do not depend on the number of threads", "[threads]") {
  const test::RestoreSettings restore;
  const test::MatchingTrial trial(3, 7, 600);
  for (const int threads : {1, 2, 3}) {
    set_num_threads(threads);
    CHECK_CLOSE(trial.match(Cpu{}), trial.matches);
    CHECK_CLOSE(trial.mine(Cpu{}), trial.chosen);
  }
}

TEST_CASE("the overlap of two boxes is their IoU, and zero without area") {
  const float square[]{0, 0, 2, 2};
  const float shifted[]{1, 1, 3, 4};
  const float touching[]{2, 0, 3, 2};
  const float point[]{1, 1, 1, 1};
  const float inside_out[]{2, 2, 0, 0};
  CHECK(functor::box_overlap(square, square) == 1);
  CHECK(functor::box_overlap(square, shifted) == 1.0F / 9);
  CHECK(functor::box_overlap(square, touching) == 0);
  CHECK(functor::box_overlap(point, point) == 0);
  CHECK(functor::box_overlap(square, inside_out) == 0);
  CHECK(functor::box_overlap(inside_out, inside_out) == 0);
}

}  // namespace sampan::detail
