#include <cmath>
#include <utility>

#include "cuda/norm_trial.hpp"
#include "support/gpu_settings.hpp"

namespace sampan::detail {
namespace {

using test::GpuNormTrial;
using test::NormDx;

TEMPLATE_TEST_CASE("GPU batch norm agrees with its reference", "", float, double, bfloat16, float16) {
  for (const auto& [rows, channels] : {std::pair{0, 3}, {4, 0}, {1, 5}, {2, 1}, {9, 16}, {131, 3}}) {
    for (const bool training : {true, false}) {
      for (const Clamp clamp : {Clamp{}, Clamp{0, 1.5}}) {
        for (const NormDx where : {NormDx::apart, NormDx::over_dy, NormDx::absent}) {
          GpuNormTrial<TestType>{rows, channels, training, clamp, where}.check();
        }
      }
    }
  }
}

TEST_CASE("GPU batch norm takes more rows than cuDNN takes images") {
  GpuNormTrial<float>{66001, 1}.check();
  GpuNormTrial<float>{66001, 1, false}.check();
}

TEST_CASE("GPU batch norm keeps its running statistics when a batch is not finite") {
  const test::RestoreGpuSettings restore;
  for (const bool by_cudnn : {true, false}) {
    if (!by_cudnn) restore.limit_elements(0);
    for (const double bad : {test::not_a_number, test::infinity, 1e30}) {
      CAPTURE(by_cudnn, bad);
      GpuNormTrial<float> trial{20, 19};
      trial.x[5 * 19 + 18] = static_cast<float>(bad);
      const GpuNormTrial<float> actual = trial.on_gpu();
      CHECK(actual.state == trial.state);
      CHECK(actual.batches == trial.batches);
      CHECK(std::isfinite(actual.y[0]));
    }
  }
}

TEST_CASE("GPU batch norm without sums treats an infinity as its reference does") {
  for (GpuNormTrial<float> trial : {GpuNormTrial<float>{5, 3, false}, GpuNormTrial<float>{1, 3, true}}) {
    trial.x[1] = highest<float>;
    trial.check();
  }
}

TEMPLATE_TEST_CASE("GPU batch norm trains on more elements than cuDNN takes", "", float, double, bfloat16, float16) {
  const test::RestoreGpuSettings restore;
  restore.limit_elements(1);
  for (const auto& [rows, channels] : {std::pair{2, 1}, {9, 16}, {1100, 3}}) {
    GpuNormTrial<TestType>{rows, channels}.check();
    GpuNormTrial<TestType>{rows, channels, true, {0, 1.5}, NormDx::over_dy}.check();
  }
}

}  // namespace
}  // namespace sampan::detail
