// sampan_bench: times a training step through the public API.
#include <cstddef>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sampan/io/weights.hpp>
#include <sampan/sampan.hpp>
#include <string>
#include <tuple>
#include <vector>

#include "measure.hpp"
#include "workloads.hpp"

namespace {

using namespace sampan;

constexpr const char* usage = R"(Usage: sampan_bench WORKLOAD [--threads=N] [--seconds=S] [--save=FOLDER]
Times a training step of tiny, mlp or cnn, and ends with one line of JSON.

  --threads=N    the default is every core that the process may use
  --seconds=S    how long to time it, after a warm-up of a quarter of that (1)
  --save=FOLDER  first write the initial weights and the inputs there, for a peer to start from
)";

// A single batch would stay in cache and be learnt by heart at once, unlike real data.
constexpr std::size_t batches = 8;

template <class Model, class Input, class Target>
void save(const std::filesystem::path& folder, const Model& model, const std::vector<Input>& x,
          const std::vector<Target>& y) {
  std::filesystem::create_directories(folder);
  io::save_weights(folder / "weights.safetensors", model);
  io::SafetensorsWriter inputs;
  for (std::size_t batch = 0; batch < batches; ++batch) {
    inputs.add("x." + std::to_string(batch), x[batch]);
    inputs.add("y." + std::to_string(batch), y[batch]);
  }
  inputs.save(folder / "inputs.safetensors");
}

template <class Workload>
void time_workload(const bench::Arguments& arguments) {
  auto model = Workload::model();
  auto optimizer = Workload::optimizer(model);
  std::vector<decltype(Workload::input())> x;
  std::vector<decltype(Workload::target())> y;
  for (std::size_t batch = 0; batch < batches; ++batch) {
    x.push_back(Workload::input());
    y.push_back(Workload::target());
  }
  if (const std::string folder = arguments.text("--save"); !folder.empty()) save(folder, model, x, y);

  const auto step = [&](std::size_t batch) {
    auto loss = Workload::loss(model(x[batch]), y[batch]);
    optimizer.minimize(loss);
    return loss;
  };
  nlohmann::ordered_json report{
      {"workload", Workload::name}, {"threads", num_threads()}, {"flop_per_step", Workload::flop}};
  bench::record(report, bench::measure(batches, arguments.positive("--seconds", 1.0), step,
                                       [](const auto& loss) { return loss.item(); }));
  std::cout << report << '\n';
}

template <class... Workloads>
void time_named(const bench::Arguments& arguments, std::tuple<Workloads...> /*all*/) {
  const std::string& name = arguments.workload();
  const bool found = ((name == Workloads::name && (time_workload<Workloads>(arguments), true)) || ...);
  if (!found) throw bench::UsageError("there is no workload named '" + name + "'");
}

void run(const bench::Arguments& arguments) {
  set_num_threads(arguments.positive("--threads", num_threads()));
  time_named(arguments, bench::Workloads{});
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run_program(argc, argv, usage, {"--threads", "--seconds", "--save"}, run);
}
