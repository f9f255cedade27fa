#include "cuda_model/threads.hpp"
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <functional>
#include <sampan/cuda.hpp>
#include <sampan/sampan.hpp>
#include <set>
#include <vector>

#include "cuda_model/runtime.hpp"
#include "support/catch.hpp"
#include "support/kernel_check.hpp"

namespace sampan::test {
namespace {

constexpr int model_threads = 64;

/// What each thread of one block returns. It gets a shared array of a float for each.
std::vector<float> results_of_block(std::uint64_t seed, const std::function<float(int, float*)>& kernel) {
  std::vector<float> results(model_threads);
  cuda_model::run_grid(1, model_threads, model_threads * sizeof(float), seed, [&](Index, int thread, void* shared) {
    results[static_cast<std::size_t>(thread)] = kernel(thread, static_cast<float*>(shared));
  });
  return results;
}

Index nans_in(const std::vector<float>& values) {
  return std::ranges::count_if(values, [](float value) { return std::isnan(value); });
}

template <class Reduction>
float summed_with(float* shared, int thread) {
  return Reduction(*reinterpret_cast<typename Reduction::TempStorage*>(shared)).Reduce(thread, std::plus<float>{});
}

}  // namespace

TEST_CASE("the model catches a barrier that is removed, or too narrow") {
  const std::uint64_t order = GENERATE(1U, 2U, 3U);
  const auto reversed = [order](void (*barrier)()) {
    return results_of_block(order, [barrier](int thread, float* shared) {
      shared[thread] = static_cast<float>(thread);
      barrier();
      return shared[model_threads - 1 - thread] + static_cast<float>(thread);
    });
  };
  CHECK(reversed(__syncthreads) == std::vector<float>(model_threads, model_threads - 1));
  CHECK(nans_in(reversed([] {})) == model_threads / 2);
  const auto has_nans = [](std::uint64_t seed) {
    return nans_in(results_of_block(seed, [](int thread, float* shared) {
             shared[thread] = 1;
             __syncwarp();
             return shared[model_threads - 1 - thread];
           })) > 0;
  };
  CHECK(std::ranges::any_of(std::vector<std::uint64_t>{1, 2, 3, 4, 5, 6, 7, 8}, has_nans));
}

TEST_CASE("the model catches a read and a write past a shared array") {
  const auto shifted = results_of_block(1, [](int thread, float* shared) {
    shared[thread] = 1;
    __syncthreads();
    return shared[thread + 1];
  });
  CHECK(nans_in(shifted) == 1);
  CHECK(std::isnan(shifted.back()));
  CHECK_THROWS_WITH(results_of_block(1, [](int thread, float* shared) { return shared[thread + 1] = 1; }),
                    ContainsSubstring("wrote outside"));
}

TEST_CASE("the model refuses a barrier that only some threads reach") {
  const auto diverges = [](int thread, float* /*shared*/) {
    if (thread > 0) __syncthreads();
    return 0.0F;
  };
  CHECK_THROWS_WITH(results_of_block(1, diverges), ContainsSubstring("never reached"));
}

TEST_CASE("the model's CUB gives a total to the first thread only, and needs a barrier before the next") {
  using Block = cub::BlockReduce<float, model_threads>;
  const auto of_block =
      results_of_block(1, [](int thread, float* shared) { return summed_with<Block>(shared, thread); });
  CHECK(of_block.front() == 63 * 32);
  CHECK(nans_in(of_block) == model_threads - 1);
  const auto of_warps = results_of_block(
      1, [](int thread, float* shared) { return summed_with<cub::WarpReduce<float>>(shared + thread / 32, thread); });
  CHECK(of_warps[0] == 31 * 16);
  CHECK(of_warps[32] == 95 * 16);
  const auto twice = [](int thread, float* shared) {
    summed_with<Block>(shared, thread);
    return summed_with<Block>(shared, thread);
  };
  CHECK_THROWS_WITH(results_of_block(1, twice), ContainsSubstring("no barrier"));
}

TEST_CASE("the model runs blocks and threads in an order that only its seed decides") {
  const auto order_for = [](std::uint64_t seed) {
    std::vector<Index> order;
    cuda_model::run_grid(8, 32, 0, seed, [&](Index block, int thread, void*) { order.push_back(block * 32 + thread); });
    return order;
  };
  const std::vector<Index> order = order_for(1);
  CHECK(std::set(order.begin(), order.end()).size() == 8 * 32);
  CHECK(order == order_for(1));
  CHECK(order != order_for(2));
}

TEST_CASE("the kernels of teams give the CPU's values, with the same bits in any order of their threads") {
  const cuda_model::MachineScope machine;
  const Index columns = GENERATE(37, 1024, 1027, 9000);
  const Index rows = columns < 2000 ? 11 : 2;
  CAPTURE(columns);
  Seeded seeded(360);
  const Tensor<Shape<dyn, dyn>> x(seeded.values<float>(rows * columns, -3, 3), {rows, columns});
  const Tensor<Shape<dyn>> weight(seeded.values<float>(columns));
  const Tensor<Shape<dyn>, std::int64_t> labels(seeded.integers<std::int64_t>(rows, 0, columns - 1));
  const auto values_on = [&]<class On>(On) {
    auto input = to_device<On>(x).detach();
    input.set_requires_grad();
    const auto scale = to_device<On>(weight);
    const auto logits = layer_norm(input, scale, scale) + softmax(input) + unsqueeze<1>(max<1>(input));
    const auto loss = cross_entropy(logits, to_device<On>(labels), {.label_smoothing = 0.1});
    std::vector<float> values = grad(loss, input).to_vector();
    values.push_back(loss.item());
    return values;
  };
  const std::vector<float> first = values_on(Cuda{});
  CHECK_CLOSE(first, values_on(Cpu{}), 8);
  for (const std::uint64_t seed : {101U, 102U, 103U}) {
    cuda_model::machine().order_seed = seed;
    CHECK(values_on(Cuda{}) == first);
  }
}

}  // namespace sampan::test
