// Measures what recompute saves in memory and costs in time.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <ctime>
#include <sampan/nn/linear.hpp>
#include <sampan/nn/norm.hpp>
#include <sampan/ops/activations.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/tensor/recompute.hpp>
#include <string>
#include <vector>

#include "measure.hpp"

namespace {

using namespace sampan;
using Rows = Tensor<Shape<dyn, 256>>;

constexpr const char* usage = R"(Usage: sampan_recompute_bench [--threads=N] [--blocks=N] [--rows=N] [--rounds=N]
Runs forward and backward through residual blocks, in turn with and without recompute, and prints one line of JSON.
Memory is the peak less the parameters and the input, so it includes the gradients. Times are medians over the rounds.
The default is one thread, 32 blocks, 2048 rows and 5 rounds.
)";

/// The feed-forward half of a transformer's layer.
struct Block {
  nn::LayerNorm<256> norm;
  nn::Linear<256, 1024> up;
  nn::Linear<1024, 256> down;
  SAMPAN_MEMBERS(norm, up, down)

  Rows operator()(const Rows& x) const { return x + down(gelu(up(norm(x)))); }
};

struct Pass {
  double wall_ms;
  double cpu_ms;
};

Pass time_pass(std::vector<Block>& blocks, Rows x, bool recomputes) {
  const auto wall_start = std::chrono::steady_clock::now();
  const std::clock_t cpu_start = std::clock();
  for (const Block& block : blocks) x = recomputes ? recompute(block, x) : block(x);
  mean(x).backward();
  for_each_parameter(blocks, [](const std::string& /*name*/, auto& parameter) { parameter.clear_grad(); });
  return {std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - wall_start).count(),
          1e3 * static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC};
}

double peak_mib(std::vector<Block>& blocks, const Rows& x, bool recomputes) {
  release_cached_memory();
  const std::size_t before = memory_usage().in_use;
  time_pass(blocks, x, recomputes);
  return static_cast<double>(memory_usage().peak - before) / (1 << 20);
}

double median(std::vector<Pass> passes, double Pass::*time) {
  std::sort(passes.begin(), passes.end(), [&](const Pass& a, const Pass& b) { return a.*time < b.*time; });
  return passes[passes.size() / 2].*time;
}

void run(const bench::Arguments& arguments) {
  set_num_threads(arguments.positive("--threads", 1));
  std::vector<Block> blocks(arguments.positive<std::size_t>("--blocks", 32));
  const Rows x = Rows::randn({arguments.positive<Index>("--rows", 2048), 256});
  const int rounds = arguments.positive("--rounds", 5);

  // In this order, the pool ends up with the buffers of both.
  const double recomputed_mib = peak_mib(blocks, x, true);
  const double plain_mib = peak_mib(blocks, x, false);
  std::vector<Pass> plain;
  std::vector<Pass> recomputed;
  for (int round = 0; round < rounds; ++round) {
    plain.push_back(time_pass(blocks, x, false));
    recomputed.push_back(time_pass(blocks, x, true));
  }

  const auto print = [](const char* name, double without, double with) {
    std::printf(R"(,"%s":{"plain":%.1f,"recompute":%.1f,"ratio":%.3f})", name, without, with, with / without);
  };
  std::printf(R"({"threads":%d)", num_threads());
  print("peak_mib", plain_mib, recomputed_mib);
  print("wall_ms", median(plain, &Pass::wall_ms), median(recomputed, &Pass::wall_ms));
  print("cpu_ms", median(plain, &Pass::cpu_ms), median(recomputed, &Pass::cpu_ms));
  std::puts("}");
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run_program(argc, argv, usage, {"--threads", "--blocks", "--rows", "--rounds"}, run);
}
