#include "reference/random.hpp"
#include <sampan/engine/cuda.hpp>
#include <utility>
#include <vector>

#include "support/gpu_check.hpp"

namespace sampan::detail {
namespace {

template <class T, class Draw>
void check_gpu_draws(Draw draw, bool has_input, double slack = 1) {
  for (const std::pair<Index, Index>& extents : {std::pair<Index, Index>{0, 5}, {5, 0}, {1, 1}, {7, 3}, {9, 1031}}) {
    const Index count = extents.first * extents.second;
    CAPTURE(extents.first, extents.second);
    const std::vector<T> x = test::Seeded(62).values<T>(count);
    std::vector<T> y = test::unwritten<T>(count);
    const test::OnGpu gpu_x(x);
    const test::OnGpu gpu_y(y);
    const auto problem = [&](const T* in, T* out) {
      return RandomMap<Draw, T>{draw, {1, 2, 3}, extents.first, extents.second, has_input ? in : nullptr, out};
    };
    launch(Cuda{}, problem(gpu_x.data(), gpu_y.data()));
    launch(Reference{}, problem(x.data(), y.data()));
    CHECK_CLOSE(gpu_y.read(), y, slack);
  }
}

TEST_CASE("the GPU draws the random numbers of the reference") {
  check_gpu_draws<float>(UniformDraw{-2, 3}, false);
  // In float, the radius of a normal draw loses digits as it nears zero.
  check_gpu_draws<float>(NormalDraw{1, 2}, false, 10);
  check_gpu_draws<double>(NormalDraw{1, 2}, false);
  check_gpu_draws<float>(DropoutDraw{0.3}, true);
  check_gpu_draws<bfloat16>(DropoutDraw{0.3}, true);
}

}  // namespace
}  // namespace sampan::detail
