#include <sampan/engine/cuda.hpp>
#include <vector>

#include "support/update_check.hpp"

namespace sampan::detail {
namespace {

TEMPLATE_TEST_CASE("the optimizer's passes on the GPU agree with their reference", "", float, double) {
  test::check_odd_steps<TestType>(Cuda{});
}

TEST_CASE("the optimizer's sums on the GPU agree with their reference over many tiles and parameters") {
  test::Seeded seeded(63);
  std::vector<test::TrialParameter<float>> parameters(40, {seeded, 5});
  parameters.emplace_back(seeded, 40001);
  test::check_steps(Cuda{}, parameters);
}

}  // namespace
}  // namespace sampan::detail
