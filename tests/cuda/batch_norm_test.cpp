#include <cmath>
#include <cstdint>
#include <sampan/kernels/cuda/batch_norm.cuh>
#include <sampan/kernels/reference/batch_norm.hpp>
#include <utility>
#include <vector>

#include "support/gpu_check.hpp"
#include "support/gpu_settings.hpp"

namespace sampan::detail {
namespace {

enum class NormDx : std::uint8_t { apart, over_dy, absent };

template <class T>
struct GpuNormTrial {
  using C = Compute<T>;

  Index rows;
  Index channels;
  bool training = true;
  Clamp clamp{};
  NormDx where = NormDx::apart;
  test::Seeded seeded{static_cast<std::uint64_t>(rows * 1000 + channels)};
  std::vector<T> x = seeded.values<T>(rows * channels, -2, 3);
  std::vector<T> dy = seeded.values<T>(rows * channels);
  std::vector<T> y = test::unwritten<T>(rows * channels);
  std::vector<T> dx = y;
  std::vector<C> state = seeded.values<C>(4 * channels, 0.5, 2);  ///< weight, bias, running mean and variance
  std::vector<C> statistics = test::unwritten<C>(2 * channels);   ///< mean and inverse deviation
  std::vector<C> gradients = statistics;                          ///< of weight and bias
  std::vector<std::int64_t> batches{7};

  template <class Device>
  void solve(Device device, const T* in, T* dout, T* out, T* din, C* kept, C* found, C* sums,
             std::int64_t* count) const {
    constexpr double epsilon = 1e-2;
    launch(device,
           BatchNormForward<T>{rows, channels, training, 0.25, epsilon, in, kept, kept + channels, kept + 2 * channels,
                               kept + 3 * channels, count, clamp, found, found + channels, out});
    T* const target = where == NormDx::apart ? din : where == NormDx::over_dy ? dout : nullptr;
    launch(device, BatchNormBackward<T>{rows, channels, training, in, dout, kept, kept + channels, found,
                                        found + channels, clamp, target, sums, sums + channels, epsilon});
  }

  GpuNormTrial on_gpu() const {
    const test::OnGpu<T> gpu_x(x), gpu_dy(dy), gpu_y(y), gpu_dx(dx);
    const test::OnGpu<C> gpu_state(state), gpu_statistics(statistics), gpu_gradients(gradients);
    const test::OnGpu<std::int64_t> gpu_batches(batches);
    solve(Cuda{}, gpu_x.data(), gpu_dy.data(), gpu_y.data(), gpu_dx.data(), gpu_state.data(), gpu_statistics.data(),
          gpu_gradients.data(), gpu_batches.data());
    return {rows,
            channels,
            training,
            clamp,
            where,
            seeded,
            x,
            gpu_dy.read(),
            gpu_y.read(),
            gpu_dx.read(),
            gpu_state.read(),
            gpu_statistics.read(),
            gpu_gradients.read(),
            gpu_batches.read()};
  }

  void check() {
    CAPTURE(rows, channels, training, clamp.low, clamp.high, static_cast<int>(where));
    const GpuNormTrial actual = on_gpu();
    solve(Reference{}, x.data(), dy.data(), y.data(), dx.data(), state.data(), statistics.data(), gradients.data(),
          batches.data());
    CHECK_CLOSE(actual.state, state, 4);
    CHECK_CLOSE(actual.statistics, statistics, 4);
    CHECK_CLOSE(actual.batches, batches);
    CHECK_CLOSE(actual.y, y, 4);
    CHECK_CLOSE(actual.dy, dy, 4);
    CHECK_CLOSE(actual.dx, dx, 4);
    CHECK_CLOSE(actual.gradients, gradients, 4 + std::sqrt(static_cast<double>(rows)));
  }
};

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
  for (const double bad : {test::not_a_number, test::infinity, 1e30}) {
    CAPTURE(bad);
    GpuNormTrial<float> trial{20, 19};
    trial.x[5 * 19 + 18] = static_cast<float>(bad);
    const GpuNormTrial<float> actual = trial.on_gpu();
    CHECK(actual.state == trial.state);
    CHECK(actual.batches == trial.batches);
    CHECK(std::isfinite(actual.y[0]));
  }
}

TEST_CASE("GPU batch norm without sums treats an infinity as its reference does") {
  for (GpuNormTrial<float> trial : {GpuNormTrial<float>{5, 3, false}, GpuNormTrial<float>{1, 3, true}}) {
    trial.x[1] = highest<float>;
    trial.check();
  }
}

TEST_CASE("GPU batch norm refuses to train on more than cuDNN takes") {
  const test::RestoreGpuSettings restore;
  restore.limit_elements(59);
  const GpuNormTrial<float> trial{20, 3};
  CHECK_THROWS_WITH(trial.on_gpu(), ContainsSubstring("batch norm: the input has 60 elements"));
}

}  // namespace
}  // namespace sampan::detail
