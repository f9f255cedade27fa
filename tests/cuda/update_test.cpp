#include <cmath>
#include <cstdint>
#include <sampan/engine/cuda.hpp>
#include <vector>

#include "support/gpu_check.hpp"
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
  parameters.emplace_back(seeded, 8192);
  for (const std::uint32_t excluded : {0U, 3U}) parameters.emplace_back(seeded, 1100 * 10, 10, 0.9, excluded);
  test::check_steps(Cuda{}, parameters);
}

TEST_CASE("the GPU's check finds a bad gradient in any tile, and tells it from one whose square overflows") {
  // A large model has larger tiles.
  const auto [size, at] =
      GENERATE(table<Index, Index>({{20003, 0}, {20003, 1023}, {20003, 1024}, {20003, 20002}, {350003, 350002}}));
  const float value = GENERATE(1e19F, -2e19F, NAN, -INFINITY);
  INFO(text("size ", size, ", at ", at, ", value ", value));
  std::vector<float> gradient(size, 1);
  const test::OnGpu good(gradient);
  gradient[at] = value;
  const test::OnGpu bad(gradient);
  const test::OnGpu control(std::vector<StepControl>(1));
  std::vector<double> expected(4 * sums_per_pass);
  const test::OnGpu sums(expected);
  std::vector<UpdateTarget> targets(3, {size, nullptr, nullptr, 0, nullptr, good.data()});
  targets[1].gradient = bad.data();
  launch(Cuda{}, CheckGradients<float>{{control.data(), nullptr, 1, sums.data(), 1, 3, 1, true}, targets});
  if (value != 1e19F)
    expected[sums_per_pass + (std::isfinite(value) ? 1 : 0)] = expected[3 * sums_per_pass] = test::infinity;
  CHECK_CLOSE(sums.read(), expected, 0);
}

}  // namespace
}  // namespace sampan::detail
