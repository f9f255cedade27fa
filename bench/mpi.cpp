// Times the cnn workload on the ranks of an MPI job. compare_mpi.py runs this.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <sampan/dist/mpi.hpp>
#include <vector>

#include "measure.hpp"
#include "trainer.hpp"
#include "workloads.hpp"

namespace {

constexpr const char* usage =
    "Usage: mpirun -n RANKS sampan_mpi_bench [--steps=N] [--save=FOLDER]\n"
    "Trains the cnn workload with one thread and a whole batch on each rank. Rank 0 prints a line of JSON.\n";

void run(const bench::Arguments& arguments) {
  using Trainer = bench::Trainer<bench::Cnn<sampan::Cpu>>;
  using Clock = std::chrono::steady_clock;
  const std::size_t steps = arguments.positive("--steps", std::size_t{100});
  sampan::set_num_threads(1);
  sampan::dist::MpiJob job;
  Trainer trainer(job.rank() == 0 ? arguments.text("--save") : "");
  // The speed-up is over a process that pays nothing for a job.
  if (job.size() > 1) job.attach(trainer.model, trainer.optimizer);

  auto count = static_cast<std::size_t>(job.rank());
  const auto step = [&] {
    const std::size_t batch = count % Trainer::batches;
    count += static_cast<std::size_t>(job.size());
    return trainer.step(trainer.x[batch], trainer.y[batch]);
  };
  bench::Measurement measurement{.losses = {}, .steps = steps};
  while (measurement.losses.size() < Trainer::batches + 2) measurement.losses.push_back(step().item());
  for (std::size_t i = 0; i < steps / 4; ++i) step();
  std::vector<double> times;
  while (times.size() < steps) {
    const Clock::time_point start = Clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  job.finish();

  std::ranges::sort(times);
  measurement.ms_per_step = times[steps / 2];
  nlohmann::json report;
  bench::record(report, measurement);
  if (job.rank() == 0) std::puts(report.dump().c_str());
}

}  // namespace

int main(int argc, char** argv) { return bench::run_program(argc, argv, usage, {"--steps", "--save"}, run); }
