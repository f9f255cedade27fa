#include <cstdint>
#include <deque>
#include <sampan/kernels/cuda/update.cuh>
#include <sampan/kernels/reference/update.hpp>
#include <vector>

#include "support/gpu_check.hpp"

namespace sampan::detail {
namespace {

/// Like Adam, it also moves the elements whose gradient is zero, and it depends on the count of updates.
struct GpuUpdateProgram {
  static constexpr int states = 2;
  SAMPAN_HD double prepare(double lr, std::int64_t update) const { return lr / static_cast<double>(update); }
  template <class L>
  SAMPAN_HD void apply(double rate, L& value, L& gradient, L* state) const {
    state[0] = state[0] * 0.75 + gradient;
    state[1] = state[1] * 0.75 + gradient * gradient;
    value -= state[0] * rate / (sqrt(state[1]) + 0.5);
  }
};

/// The same numbers on the host and on the GPU.
template <class T>
struct Mirrored {
  explicit Mirrored(const std::vector<T>& values) : host(values), gpu(values) {}
  T* data(bool on_gpu) { return on_gpu ? gpu.data() : host.data(); }

  std::vector<T> host;
  test::OnGpu<T> gpu;
};

template <class T>
struct GpuUpdateParameter {
  /// With a `width`, the gradient is sparse, and has `present` as its rows.
  GpuUpdateParameter(test::Seeded& seeded, Index count, Index width = 0, const std::vector<std::int64_t>& present = {})
      : size(count),
        row_width(width),
        updates(seeded.integers<std::int64_t>(1, 0, 3)),
        rows(present),
        value(seeded.values<T>(size)),
        state(seeded.values<T>(2 * size + 3, 0, 1)),
        gradient(seeded.values<T>(width > 0 ? static_cast<Index>(present.size()) * width : size)) {}

  UpdateTarget<T> target(bool on_gpu) {
    return {size,
            value.data(on_gpu),
            state.data(on_gpu),
            size + 3,
            updates.data(on_gpu),
            gradient.data(on_gpu),
            row_width > 0 ? rows.data(on_gpu) : nullptr,
            static_cast<Index>(rows.host.size()),
            row_width};
  }

  Index size;
  Index row_width;
  Mirrored<std::int64_t> updates;
  Mirrored<std::int64_t> rows;
  Mirrored<T> value;
  Mirrored<T> state;
  Mirrored<T> gradient;
};

TEMPLATE_TEST_CASE("an update on the GPU agrees with its reference, for dense and sparse gradients", "", float,
                   double) {
  using Rows = std::vector<std::int64_t>;
  test::Seeded seeded(63);
  std::deque<GpuUpdateParameter<TestType>> parameters;
  for (const Index size : {0, 1, 32, 0, 0, 33, 9001}) parameters.emplace_back(seeded, size);
  parameters.emplace_back(seeded, 19 * 21, 21, Rows{0, 4, 5, 18, no_row, no_row});
  parameters.emplace_back(seeded, 23, 1, Rows{7});
  parameters.emplace_back(seeded, 35, 5, Rows{no_row});
  parameters.emplace_back(seeded, 6, 2, Rows{0, 1, 2});
  parameters.emplace_back(seeded, 0);

  std::vector<UpdateTarget<TestType>> on_host;
  std::vector<UpdateTarget<TestType>> on_gpu;
  for (GpuUpdateParameter<TestType>& parameter : parameters) {
    on_host.push_back(parameter.target(false));
    on_gpu.push_back(parameter.target(true));
  }
  for (const double rate : {0.5, 0.25}) {
    Mirrored<double> lr({rate});
    launch(Cuda{}, Update<TestType, GpuUpdateProgram>{{}, lr.data(true), {}});
    launch(Cuda{}, Update<TestType, GpuUpdateProgram>{{}, lr.data(true), on_gpu});
    launch(Reference{}, Update<TestType, GpuUpdateProgram>{{}, lr.data(false), on_host});
  }
  for (const GpuUpdateParameter<TestType>& parameter : parameters) {
    CAPTURE(parameter.size, parameter.row_width);
    CHECK_CLOSE(parameter.value.gpu.read(), parameter.value.host);
    CHECK_CLOSE(parameter.state.gpu.read(), parameter.state.host);
    CHECK_CLOSE(parameter.updates.gpu.read(), parameter.updates.host);
  }
}

}  // namespace
}  // namespace sampan::detail
