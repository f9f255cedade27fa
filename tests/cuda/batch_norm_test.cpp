#include <cmath>
#include <utility>
#include <vector>

#include "cuda/norm_trial.hpp"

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

// Teams join more than 32 stripes. More than 32 packs of channels take several blocks, the last of which is not full.
TEST_CASE("GPU batch norm joins many bands of unequal length") {
  GpuNormTrial<float>{1101, 5, true, {0, 1.5}, NormDx::over_dy}.check();
  GpuNormTrial<bfloat16>{531, 19, true, {0, 1.5}}.check();
  GpuNormTrial<bfloat16>{2203, 132, true, {0, 1.5}}.check();
  GpuNormTrial<double>{70001, 1}.check();
}

TEST_CASE("GPU batch norm takes images that are not aligned") {
  GpuNormTrial<float> trial{9, 8, true, {0, 1.5}, GENERATE(NormDx::apart, NormDx::over_dy)};
  const auto after_one = [](std::vector<float> values) {
    values.insert(values.begin(), 0);
    return values;
  };
  const test::OnGpu<float> x(after_one(trial.x)), dy(after_one(trial.dy)), y(after_one(trial.y)),
      dx(after_one(trial.dx));
  const test::OnGpu<float> state(trial.state), statistics(trial.statistics), gradients(trial.gradients);
  trial.solve(Cuda{}, x.data() + 1, dy.data() + 1, y.data() + 1, dx.data() + 1, state.data(), statistics.data(),
              gradients.data(), nullptr);
  trial.solve_by_reference();
  CHECK_CLOSE(y.read(), after_one(trial.y), 4);
  CHECK_CLOSE(dy.read(), after_one(trial.dy), 4);
  CHECK_CLOSE(dx.read(), after_one(trial.dx), 4);
}

TEST_CASE("GPU batch norm keeps its precision with a large mean, or a first row far from the others") {
  for (const bool outlier : {false, true}) {
    CAPTURE(outlier);
    GpuNormTrial<float> trial{20000, 1};
    for (float& value : trial.x) value = outlier ? 0.3F : value + 30000;
    if (outlier) trial.x[0] = 1000.1F;
    const GpuNormTrial<float> actual = trial.on_gpu();
    trial.solve_by_reference();
    CHECK(actual.statistics[0] == Approx(trial.statistics[0]).margin(1e-4).epsilon(1e-7));
    CHECK(actual.statistics[1] == Approx(trial.statistics[1]).epsilon(1e-5));
  }
}

TEST_CASE("GPU batch norm gives the same bits in every run") {
  const GpuNormTrial<float> trial{700, 6};
  const GpuNormTrial<float> first = trial.on_gpu();
  const GpuNormTrial<float> second = trial.on_gpu();
  CHECK((first.y == second.y && first.dx == second.dx && first.gradients == second.gradients));
}

TEST_CASE("GPU batch norm keeps its running statistics when a batch is not finite") {
  for (const double bad : {test::not_a_number, test::infinity, 1e30}) {
    for (const Index row : {0, 5}) {
      CAPTURE(bad, row);
      GpuNormTrial<float> trial{20, 19};
      trial.x[row * 19 + 18] = static_cast<float>(bad);
      const GpuNormTrial<float> actual = trial.on_gpu();
      CHECK(actual.state == trial.state);
      CHECK(actual.batches == trial.batches);
      CHECK(std::isfinite(actual.y[17]));
      CHECK(std::isnan(actual.y[19 + 18]));
    }
  }
}

TEST_CASE("GPU batch norm without sums treats an infinity as its reference does") {
  for (GpuNormTrial<float> trial : {GpuNormTrial<float>{5, 3, false}, GpuNormTrial<float>{1, 3, true}}) {
    trial.x[1] = highest<float>;
    trial.check();
  }
}

}  // namespace
}  // namespace sampan::detail
