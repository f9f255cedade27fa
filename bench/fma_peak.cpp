// Measures how fast the cores multiply and add when nothing but registers is involved.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>

#include "measure.hpp"

namespace {

namespace cpu = sampan::detail::cpu;

constexpr const char* usage = R"(Usage: sampan_fma_peak [--threads=N] [--seconds=S]
Prints the best rate of float multiply-adds, on the widest vectors that Sampan uses, as one line of JSON.
)";

// Enough independent chains to hide the latency of two units, and few enough for 16 registers.
constexpr int chains = 12;
constexpr int rounds = 1 << 20;

void multiply_and_add() {
  // Volatile, so that the compiler can neither work out the result nor discard it.
  volatile float opaque = 0.5F;
  cpu::with_lanes<float>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const L half(+opaque);
    L sums[chains];
    SAMPAN_UNROLL
    for (L& sum : sums) sum = L(+opaque);
    for (int round = 0; round < rounds; ++round) {
      SAMPAN_UNROLL
      for (L& sum : sums) sum = fma(sum, half, half);
    }
    SAMPAN_UNROLL
    for (const L& sum : sums) {
      float values[L::width];
      sum.store(values);
      for (const float value : values) opaque = value;
    }
  });
}

void run(const bench::Arguments& arguments) {
  using Clock = std::chrono::steady_clock;
  const int threads = arguments.positive("--threads", sampan::num_threads());
  const double limit = arguments.positive("--seconds", 0.5);
  sampan::set_num_threads(threads);
  const double operations = 2.0 * chains * rounds * static_cast<double>(cpu::lane_width<float>()) * threads;
  double best = 0;
  for (double total = 0; total < limit;) {
    const auto start = Clock::now();
    cpu::parallel_parts(threads, [](int /*part*/) { multiply_and_add(); });
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    best = std::max(best, operations / seconds);
    total += seconds;
  }
  std::printf("{\"threads\":%d,\"instruction_set\":\"%s\",\"gflops\":%.1f}\n", threads,
              std::string(name_of(sampan::instruction_set())).c_str(), best / 1e9);
}

}  // namespace

int main(int argc, char** argv) { return bench::run_program(argc, argv, usage, {"--threads", "--seconds"}, run); }
