#include "reference/softmax.hpp"
#include <sampan/engine/cuda.hpp>
#include <vector>

#include "support/gpu_check.hpp"

namespace sampan::detail {
namespace {

template <class T>
void check_gpu_softmax(test::Seeded& seeded, Index rows, Index columns, const std::vector<T>& x) {
  const std::vector<T> dy = seeded.values<T>(rows * columns);
  const test::OnGpu gpu_x(x);
  const test::OnGpu gpu_dy(dy);
  for (const bool logarithm : {false, true}) {
    CAPTURE(rows, columns, logarithm);
    std::vector<T> y = test::unwritten<T>(rows * columns);
    std::vector<T> dx = y;
    const test::OnGpu gpu_y(y);
    const test::OnGpu gpu_dx(dx);
    launch(Reference{}, SoftmaxForward<T>{rows, columns, logarithm, x.data(), y.data()});
    launch(Cuda{}, SoftmaxForward<T>{rows, columns, logarithm, gpu_x.data(), gpu_y.data()});
    CHECK_CLOSE(gpu_y.read(), y);

    const test::OnGpu same_y(y);
    launch(Reference{}, SoftmaxBackward<T>{rows, columns, logarithm, y.data(), dy.data(), dx.data()});
    launch(Cuda{}, SoftmaxBackward<T>{rows, columns, logarithm, same_y.data(), gpu_dy.data(), gpu_dx.data()});
    CHECK_CLOSE(gpu_dx.read(), dx);
  }
}

}  // namespace

TEST_CASE("softmax on the GPU agrees with the reference") {
  test::Seeded seeded(331);
  for (const Index rows : {0, 1, 5}) {
    for (const Index columns : {0, 1, 10, 33, 1100}) {
      check_gpu_softmax(seeded, rows, columns, seeded.values<float>(rows * columns, -8, 8));
      check_gpu_softmax(seeded, rows, columns, seeded.values<float>(rows * columns, -1e6, -1e6 + 8));
      check_gpu_softmax(seeded, rows, columns, seeded.values<float16>(rows * columns, -8, 8));
    }
  }
}

TEST_CASE("softmax on the GPU treats infinities and NaN as the reference does, wherever they stand") {
  test::Seeded seeded(332);
  for (const Index size : {3, 40}) {
    for (const double special : {-test::infinity, test::infinity, test::not_a_number, 1.0}) {
      for (const bool others_masked : {false, true}) {
        CAPTURE(special, others_masked);
        std::vector<float> x = seeded.values<float>(size * size);
        if (others_masked) x.assign(x.size(), lowest<float>);
        for (Index row = 0; row < size; ++row) x[row * size + row] = static_cast<float>(special);
        check_gpu_softmax(seeded, size, size, x);
      }
    }
  }
}

}  // namespace sampan::detail
