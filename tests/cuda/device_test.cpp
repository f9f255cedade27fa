#include <cstddef>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/gpu_models.hpp"

namespace sampan::test {

TEST_CASE("a bad label suppresses every update until the next read, which throws") {
  GpuTrainer trainer;
  const GpuBatch good(4, 0);
  trainer(good.x, good.y);
  const std::vector<float> before = trainer.net.layer<0>().weight.to_vector();

  trainer(good.x, LabelsOn<Cuda>{0, 1, 7, 2});
  const auto later = trainer(good.x, good.y);
  CHECK_THROWS_WITH(later.item(), ContainsSubstring("cross_entropy: found the label 7"));
  CHECK(trainer.net.layer<0>().weight.to_vector() == before);

  trainer(good.x, good.y);
  CHECK(trainer.net.layer<0>().weight.to_vector() != before);
}

TEST_CASE("running out of memory gives the sizes, and the GPU stays usable") {
  const GpuVector held = GpuVector::full(2, {1024});
  const std::string in_use = std::to_string(memory_usage<Cuda>().in_use);
  constexpr Index too_many = Index{1} << 40;
  CHECK_THROWS_AS(GpuVector::zeros({too_many}), OutOfMemory);
  CHECK_THROWS_WITH(GpuVector::zeros({too_many}),
                    ContainsSubstring("cuda:0: cannot allocate 4398046511104 bytes while tensors hold " + in_use));
  CHECK((held + held).at(1023) == 4);
}

TEST_CASE("giving cached memory back does not take it from queued work") {
  const GpuVector y = GpuVector::full(2, {5000}) + GpuVector::full(3, {5000});
  CHECK(memory_usage<Cuda>().cached > 0);
  release_cached_memory<Cuda>();
  CHECK(memory_usage<Cuda>().cached == 0);
  CHECK(GpuVector::full(9, {5000}).at(0) == 9);
  CHECK(y.at(4999) == 5);
}

TEST_CASE("an ordinal that no GPU has is refused") {
  CHECK(gpu::diagnose(gpu::count()).problem == gpu::Problem::no_gpu);
  CHECK_THROWS_WITH(gpu::synchronize(Cuda{gpu::count()}), ContainsSubstring("there is no GPU"));
  CHECK_THROWS_AS(gpu::synchronize(Cuda{-1}), DeviceError);
}

TEST_CASE("a second GPU trains as the first does, and their tensors do not mix") {
  if (gpu::count() < 2) SKIP_TEST("it needs two GPUs");
  const auto train_on = [](Cuda device) {
    const gpu::Scope scope(device);
    manual_seed(1);
    GpuTrainer trainer;
    const GpuBatch batch(5, 0);
    trainer(batch.x, batch.y);
    return trainer(batch.x, batch.y);
  };
  const auto first = train_on(Cuda{0});
  const auto second = train_on(Cuda{1});
  CHECK(second.device().ordinal() == 1);
  CHECK(second.item() == Approx(first.item()).epsilon(1e-4));

  GpuVector x{1, 2};
  x.set_requires_grad();
  const GpuVector far = to_device(x, Cuda{1});
  CHECK_THROWS_WITH(x + far, ContainsSubstring("cuda:0") && ContainsSubstring("cuda:1"));
  sum(far * far).backward();
  CHECK(x.grad().to_vector() == std::vector<float>{2, 4});

  int current = -1;
  REQUIRE(cudaGetDevice(&current) == cudaSuccess);
  CHECK(current == 0);

  gpu::CapturedStep straying{[&](const GpuVector& input) {
    static_cast<void>(far * far);
    return input;
  }};
  straying(x);
  straying(x);
  CHECK_THROWS_WITH(straying(x), ContainsSubstring("must stay on the GPU of its first input"));
}

}  // namespace sampan::test
