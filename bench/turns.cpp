// sampan_turns_bench: trains when it is told to, so that several builds can be timed in turn. It is compiled beside the
// release's benchmarks too, so it uses only what they had.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <iostream>
#include <vector>

#include "trainer.hpp"
#include "workloads.hpp"

namespace {

constexpr const char* usage = R"(Usage: sampan_turns_bench WORKLOAD [--threads=N]
For each number on the standard input, makes that many training steps of a workload of sampan_bench, and prints a line
with their median time in milliseconds and the last loss.
)";

template <class Workload>
void take_turns() {
  using Clock = std::chrono::steady_clock;
  sampan::manual_seed(1);
  bench::Trainer<Workload> trainer("");
  std::size_t batch = 0;
  for (std::size_t steps = 0; std::cin >> steps && steps > 0;) {
    std::vector<double> times(steps);
    double last_loss = 0;
    for (double& ms : times) {
      const auto start = Clock::now();
      last_loss = trainer.step(trainer.x[batch], trainer.y[batch]).item();
      ms = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
      batch = (batch + 1) % trainer.batches;
    }
    std::sort(times.begin(), times.end());
    std::cout << times[steps / 2] << ' ' << last_loss << std::endl;
  }
}

void run(const bench::Arguments& arguments) {
  sampan::set_num_threads(arguments.positive("--threads", sampan::num_threads()));
  std::cout.precision(9);
  bench::with_workload<sampan::Cpu>(arguments.workload(), []<class Workload>(Workload) { take_turns<Workload>(); });
}

}  // namespace

int main(int argc, char** argv) { return bench::run_program(argc, argv, usage, {"--threads"}, run); }
