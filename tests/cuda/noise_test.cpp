#include "reference/noise.hpp"
#include <sampan/engine/cuda.hpp>
#include <vector>

#include "support/gpu_check.hpp"

namespace sampan::detail {
namespace {

TEMPLATE_TEST_CASE("the GPU adds the secret noise of the reference", "", float, double) {
  for (const Index count : {0, 1, 7, 8, 9, 1031}) {
    CAPTURE(count);
    std::vector<TestType> values = test::Seeded(72).values<TestType>(count);
    const test::OnGpu gpu_values(values);
    const SecretKey key = secret_key(1, SecretUse::noise);
    launch(Cuda{}, AddNoise<TestType>{key, 3, 1.5, 4, count, gpu_values.data()});
    launch(Reference{}, AddNoise<TestType>{key, 3, 1.5, 4, count, values.data()});
    CHECK_CLOSE(gpu_values.read(), values);
  }
}

}  // namespace
}  // namespace sampan::detail
