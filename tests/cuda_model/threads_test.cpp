#include "cuda_model/threads.hpp"
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <functional>
#include <iterator>
#include <numeric>
#include <sampan/cuda.hpp>
#include <sampan/engine/cuda/pack_lane.cuh>
#include <sampan/sampan.hpp>
#include <set>
#include <vector>

#include "cuda_model/runtime.hpp"
#include "support/catch.hpp"
#include "support/gpu_check.hpp"
#include "support/own_formulas.hpp"
#include "support/update_check.hpp"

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

/// `values_on(device)` must be close to the CPU's, and have the same bits whatever the order of the threads.
template <class ValuesOn>
void check_in_several_orders(const ValuesOn& values_on, double slack = 1) {
  const cuda_model::MachineScope machine;
  const auto first = values_on(Cuda{});
  CHECK_CLOSE(first, values_on(Cpu{}), slack);
  for (const std::uint64_t seed : {1000U, 2000U, 3000U}) {
    cuda_model::machine().order_seed = seed;
    CHECK_CLOSE(values_on(Cuda{}), first, 0);
  }
}

std::size_t launches_of(const std::function<void()>& work) {
  const std::size_t before = cuda_model::counters().launches;
  work();
  return cuda_model::counters().launches - before;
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

TEST_CASE("the model's CUB scans and exchanges, and needs a barrier after those too") {
  using Scan = cub::BlockScan<float, model_threads, cub::BLOCK_SCAN_WARP_SCANS>;
  using Exchange = cub::BlockExchange<float, model_threads, 1>;
  const auto reversed_sums = [](void (*barrier)()) {
    return results_of_block(1, [barrier](int thread, float* shared) {
      float before[1];
      Scan(*reinterpret_cast<Scan::TempStorage*>(shared)).ExclusiveSum(static_cast<float>(thread), before[0]);
      barrier();
      int places[] = {model_threads - 1 - thread};
      float taken[1];
      Exchange(*reinterpret_cast<Exchange::TempStorage*>(shared)).ScatterToBlocked(before, taken, places);
      return taken[0];
    });
  };
  const std::vector<float> sums = reversed_sums(__syncthreads);
  CHECK(sums[0] == 62 * 63 / 2.0F);
  CHECK(sums[60] == 0 + 1 + 2);
  CHECK_THROWS_WITH(reversed_sums([] {}), ContainsSubstring("no barrier"));
}

TEST_CASE("the model runs threads that share nothing once each, in an order that only its seed decides") {
  const cuda_model::MachineScope machine;
  const auto order_for = [](std::uint64_t seed) {
    cuda_model::machine().order_seed = seed;
    std::vector<Index> order;
    detail::nvidia::for_each_index(Cuda{}, 1000, [&order](Index at) { order.push_back(at); });
    gpu::synchronize();
    return order;
  };
  std::vector<Index> order = order_for(1);
  CHECK(order == order_for(1));
  CHECK(order != order_for(2));
  std::ranges::sort(order);
  std::vector<Index> all(1000);
  std::iota(all.begin(), all.end(), 0);
  CHECK(order == all);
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
  check_in_several_orders(values_on, 8);
}

TEST_CASE("element-wise kernels, dropout, reductions and top-k match the CPU in any order of their threads") {
  const Index rows = GENERATE(3, 45, 1100, 8200);
  const Index columns = rows < 50 ? 24000 / rows + 1 : rows < 2000 ? 13 : 2;
  CAPTURE(rows, columns);
  const Tensor<Shape<dyn, dyn>> values(Seeded(361).values<float>(rows * columns, 0, 1), {rows, columns});
  check_in_several_orders([&]<class On>(On) {
    const auto x = to_device<On>(values);
    manual_seed(361);
    const auto kept = dropout(x, 0.5);
    std::vector<float> all;
    for (const std::vector<float>& part :
         {(cast<float>(cast<bfloat16>(x)) * unsqueeze<1>(max<1>(x)) + sum<0>(kept)).to_vector(), sum<1>(x).to_vector(),
          sum(x).to_vector(), top_k(x, 2).values.to_vector()}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  });
}

TEMPLATE_TEST_CASE("attention, batch norm and pooling match the CPU in any order of their threads", "", double,
                   bfloat16) {
  using T = TestType;
  using Images = Tensor<Shape<dyn, dyn, dyn, dyn>, T>;
  Seeded seeded(365);
  const Images values(seeded.values<T>(2 * 3 * 37 * 9), {2, 3, 37, 9});
  const Images upstream(seeded.values<T>(values.size()), values.dims());
  const auto check = [&](const auto& function) {
    const auto values_on = [&]<class On>(On) {
      const auto x = to_device<On>(values).detach().set_requires_grad();
      const auto y = function(x);
      std::vector<T> all = grad(sum(y * to_device<On>(upstream)), x).to_vector();
      std::ranges::copy(y.to_vector(), std::back_inserter(all));
      return all;
    };
    check_in_several_orders(values_on, 8);
  };
  check([](const auto& x) { return attention(x, x, x, {.causal = true}); });
  check([]<class X>(const X& x) { return nn::BatchNorm<9, typename X::DeviceType, Compute<T>>{}(x); });
  check([](const auto& x) {
    constexpr Window same_size{.size = 3, .stride = 1, .padding = 1};
    return max_pool2d<same_size>(x) + avg_pool2d<same_size>(x);
  });
}

TEST_CASE("the plain convolution and the products' own passes match the CPU in any order of their threads") {
  Seeded seeded(366);
  const Tensor<Shape<dyn, dyn, dyn, 2>, double> images(seeded.values<double>(2 * 20 * 3 * 2), {2, 20, 3, 2});
  check_in_several_orders(
      [&]<class On>(On) {
        manual_seed(366);
        const nn::Sequential<nn::Conv2d<2, 3, 2, On, double>, nn::Relu, nn::Linear<3, 5, On, double>, nn::Relu> net;
        const auto x = to_device<On>(images).detach().set_requires_grad();
        sum(square(net(x))).backward();
        std::vector<double> all = x.grad().to_vector();
        for_each_parameter(net, [&](const auto& /*name*/, const auto& parameter) {
          std::ranges::copy(parameter.grad().to_vector(), std::back_inserter(all));
        });
        return all;
      },
      8);
}

TEST_CASE("look-ups and their gradients, dense or sparse, match the CPU in any order of their threads") {
  const Index rows = GENERATE(7, 700);
  const Index count = GENERATE(90, 1100);
  const bool is_sparse = GENERATE(false, true);
  CAPTURE(rows, count, is_sparse);
  Seeded seeded(362);
  const Tensor<Shape<dyn, dyn>> table(seeded.values<float>(rows * 6), {rows, 6});
  const Tensor<Shape<dyn, dyn>> weights(seeded.values<float>(count * 6), {count, 6});
  const Tensor<Shape<dyn>, std::int64_t> ids(seeded.integers<std::int64_t>(count, 0, 6));
  check_in_several_orders([&]<class On>(On) {
    Parameter<Shape<dyn, dyn>, float, On> own(copy(to_device<On>(table)));
    const auto found = embedding(to_device<On>(ids), own);
    const auto loss = sum(found * found * to_device<On>(weights));
    optim::Optimizer{own, optim::Sgd{.lr = 0.25}}.minimize(is_sparse ? loss : loss + sum(own));
    return own.to_vector();
  });
}

TEST_CASE("the optimizer's passes match their reference in any order of their threads") {
  Seeded seeded(363);
  std::vector<TrialParameter<float>> parameters = odd_trial_parameters<float>(seeded);
  parameters.emplace_back(seeded, 20001);
  check_in_several_orders([&]<class On>(On device) {
    using Runner = std::conditional_t<std::same_as<On, Cpu>, detail::Reference, On>;
    const TrialRun<float> run = after_two_steps(Runner{}, device.memory(), parameters);
    std::vector<float> all(run.sums.begin(), run.sums.end());
    for (const TrialParameter<float>& one : run.parameters) all.insert(all.end(), one.value.begin(), one.value.end());
    return all;
  });
}

TEST_CASE("the lanes of a pack each get the result of a single lane") {
  using Packed = detail::nvidia::PackLane<float>;
  const std::vector<float> x{0.15F, 0.8F, 0.45F, 0.9F, 0.2F, 0.5F, 0.75F, 0.3F};
  for (std::size_t first = 0; first < x.size(); first += Packed::width) {
    const Packed found = EveryLaneFunction{}.backward(Packed::load(&x[first]), Packed(2));
    for (int i = 0; i < Packed::width; ++i) {
      CHECK(found.values[i].value == EveryLaneFunction{}.backward<detail::Lane<float>>(x[first + i], 2).value);
    }
  }
}

TEST_CASE("a sum over 2,048 rows is one launch, and the gradient of 4,096 ids needs no sort") {
  const Index count = 4096;
  const auto x = Tensor<Shape<dyn, dyn>, float, Cuda>::ones({2049, 2});
  CHECK(launches_of([&] { sum<0>(slice<0>(x, 0, 2048)); }) == 1);
  CHECK(launches_of([&] { sum<0>(x); }) == 2);

  const OnGpu ids(Seeded(364).integers<std::int64_t>(count, 0, 9));
  const OnGpu values(std::vector<float>(count, 1));
  const OnGpu table(std::vector<float>(10));
  const OnGpu rows(unwritten<std::int64_t>(10));
  const detail::ScatterAdd<float> dense{{"test", 1, 10, count, 1, false, ids.data()}, values.data(), table.data()};
  const detail::MergeRows<float> sparse{count, 1, ids.data(), values.data(), rows.data(), table.data(), nullptr, 0, 10};
  CHECK(launches_of([&] { launch(Cuda{}, dense); }) == 3);
  CHECK(launches_of([&] { launch(Cuda{}, sparse); }) == 4);
}

}  // namespace sampan::test
