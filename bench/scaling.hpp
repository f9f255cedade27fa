// Workloads whose size is a flag. scaling.py runs each at two sizes.
#pragma once

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sampan/text/pair_file.hpp>
#include <string>
#include <vector>

#include "workloads.hpp"

namespace bench {

inline bool is_scaling(const std::string& name) { return name == "vocabulary" || name == "load" || name == "stream"; }

inline Measurement time_lazy_step(int times, double seconds) {
  using Workload = Bow<Cpu, true>;
  auto net = Workload::model(Index{Workload::words} * times);
  optim::Optimizer opt{net, optim::AdamW{.lazy = true}};
  // So many that the rows of a large table are not in any cache when they come round again.
  std::vector<decltype(Workload::input())> batches(512);
  for (auto& ids : batches) ids = Workload::input(Workload::batch, Workload::words * times);
  const auto lengths = Workload::target();
  const auto step = [&](std::size_t batch) {
    auto loss = Workload::loss(net, batches[batch], lengths);
    opt.minimize(loss);
    return loss;
  };
  return measure(batches.size(), seconds, step, [](const auto& loss) { return loss.item(); });
}

/// The "step" is one epoch, with the reading before it.
inline Measurement time_epoch(int times, bool streams) {
  const auto path = std::filesystem::temp_directory_path() / ("sampan_bench_" + std::to_string(::getpid()));
  const Index lines = Index{20000} * times;
  std::ofstream file(path);
  for (Index token = 0; token < 36 * lines; ++token) {
    file << token * 7919 % 14522 << (token % 36 == 35 ? '\n' : token % 12 == 11 ? '\t' : ' ');
  }
  file.close();
  const auto count = [](auto loader) {
    Index samples = 0;
    for (const auto& batch : loader) samples += batch.size();
    return samples;
  };
  const auto ids = text::Vocabulary::of_ids(14522);
  const text::PairFileOptions triples{text::PairKind::triples};
  const auto start = std::chrono::steady_clock::now();
  const Index seen =
      streams ? count(data::DataLoader{text::PairStream(path, ids, triples), data::StreamSampler{64, {10000}}})
              : count(data::DataLoader{text::PairDataset(path, ids, triples),
                                       data::BatchSampler{data::Shuffle{lines}, 64}});
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  std::filesystem::remove(path);
  if (seen != lines) throw std::runtime_error("the epoch had " + std::to_string(seen) + " samples");
  return {{}, taken.count(), 1};
}

inline void time_scaling(const Arguments& arguments) {
  const std::string& name = arguments.workload();
  const int times = arguments.positive("--times", 1);
  nlohmann::ordered_json report{{"workload", name}, {"times", times}};
  record(report, name == "vocabulary" ? time_lazy_step(times, arguments.positive("--seconds", 1.0))
                                      : time_epoch(times, name == "stream"));
  report.erase("losses");
  std::cout << report << '\n';
}

}  // namespace bench
