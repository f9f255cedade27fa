// sampan_bench: times a training step through the public API.
#include <cstddef>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "scaling.hpp"
#include "trainer.hpp"
#include "workloads.hpp"

namespace {

using namespace sampan;

constexpr const char* usage =
    R"(Usage: sampan_bench WORKLOAD [--threads=N] [--seconds=S] [--save=FOLDER] [--times=N] [--changing=N]
Times a training step of tiny, mlp, cnn, simnet, simnet-lazy, simnet-lstm, ssd, gpt or gpt-bfloat16, and ends with a
line of JSON.

  --threads=N    the default is every core that the process may use
  --seconds=S    how long to time it, after a warm-up of a quarter of that (1)
  --save=FOLDER  first write the initial weights and the inputs there, for a peer to start from
  --times=N      N times the usual batch (1)
  --changing=N   time nothing: make N steps with batches of any size up to the usual one, and give the peak of memory
                 after each tenth of them
In these workloads, --times=N makes something else grow:
  vocabulary     a step of simnet-lazy with weight decay, and N times the ids
  load, stream   an epoch over a file of N times 20,000 triples, from opening it
)";

template <class Workload>
void watch_memory(Index steps) {
  bench::Trainer<Workload> trainer("", 1);
  std::minstd_rand random(1);
  std::vector<double> peaks;
  for (Index step = 0; step < steps; ++step) {
    const Index samples = 1 + static_cast<Index>(random()) % Workload::batch;
    trainer.step(Workload::input(samples), Workload::target(samples));
    if ((step + 1) * 10 / steps > step * 10 / steps) peaks.push_back(bench::peak_resident_mib());
  }
  std::cout << nlohmann::ordered_json{{"workload", Workload::name}, {"steps", steps}, {"peaks_mib", peaks}} << '\n';
}

template <class Workload>
void time_workload(const bench::Arguments& arguments) {
  if (const Index steps = arguments.positive("--changing", Index{0}); steps > 0) return watch_memory<Workload>(steps);
  const Index times = arguments.positive("--times", 1);
  bench::Trainer<Workload> trainer(arguments.text("--save"), times * Workload::batch);
  const auto step = [&](std::size_t batch) { return trainer.step(trainer.x[batch], trainer.y[batch]); };
  nlohmann::ordered_json report{
      {"workload", Workload::name}, {"threads", num_threads()}, {"flop_per_step", times * Workload::flop}};
  bench::record(report, bench::measure(trainer.batches, arguments.positive("--seconds", 1.0), step,
                                       [](const auto& loss) { return loss.item(); }));
  std::cout << report << '\n';
}

void run(const bench::Arguments& arguments) {
  set_num_threads(arguments.positive("--threads", num_threads()));
  if (bench::is_scaling(arguments.workload())) return bench::time_scaling(arguments);
  bench::with_workload<Cpu>(arguments.workload(),
                            [&]<class Workload>(Workload) { time_workload<Workload>(arguments); });
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run_program(argc, argv, usage, {"--threads", "--seconds", "--save", "--times", "--changing"}, run);
}
