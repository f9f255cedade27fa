// A workload's model, optimizer and batches, on whatever device it names.
#pragma once

#include <cstddef>
#include <filesystem>
#include <sampan/io/weights/weights.hpp>
#include <string>
#include <vector>

namespace bench {

template <class Workload>
struct Trainer {
  using Input = decltype(Workload::input());
  using Target = decltype(Workload::target());

  // A single batch would stay in cache and be learnt by heart at once, unlike real data.
  static constexpr std::size_t batches = [] {
    if constexpr (requires { Workload::batches; }) return Workload::batches;
    return std::size_t{8};
  }();

  decltype(Workload::model()) model = Workload::model();
  decltype(Workload::optimizer(model)) optimizer = Workload::optimizer(model);
  std::vector<Input> x;
  std::vector<Target> y;

  /// Unless `folder` is empty, writes the initial weights and the batches there, for a peer to start from.
  explicit Trainer(const std::filesystem::path& folder, sampan::Index samples = Workload::batch) {
    for (std::size_t batch = 0; batch < batches; ++batch) {
      x.push_back(Workload::input(samples));
      y.push_back(Workload::target(samples));
    }
    if (folder.empty()) return;
    std::filesystem::create_directories(folder);
    sampan::io::save_weights(folder / "weights.safetensors", model);
    sampan::io::SafetensorsWriter inputs;
    for (std::size_t batch = 0; batch < batches; ++batch) {
      inputs.add("x." + std::to_string(batch), x[batch]);
      inputs.add("y." + std::to_string(batch), y[batch]);
    }
    inputs.save(folder / "inputs.safetensors");
  }

  auto step(const Input& input, const Target& target) {
    auto loss = Workload::loss(model, input, target);
    optimizer.minimize(loss);
    return loss;
  }
};

}  // namespace bench
