// What each --task_type does, on any device.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include "common/job_device.hpp"
#include "simnet/training.hpp"

namespace simnet {
namespace {

void write_text(io::AtomicFile& file, const std::string& content) { file.write(std::as_bytes(std::span(content))); }

/// Calls `use(texts)` on the lines of --input, some thousands at a time.
template <class Use>
void read_input(const Flags& flags, const text::Vocabulary& vocabulary, const Use& use) {
  io::TextLines::Reader reader = io::TextLines(flags.input).open();
  std::vector<std::string> texts;
  while (std::optional<std::string> line = reader.next()) {
    try {
      static_cast<void>(vocabulary.encode(*line));
    } catch (const ValueError& error) {
      reader.lines.refuse_at(reader.lines.number(), error.what());
    }
    if (texts.size() == 4096) use(std::exchange(texts, {}));
    texts.push_back(std::move(*line));
  }
  if (texts.empty()) reader.lines.refuse_file("it has no texts");
  use(texts);
}

template <class Device>
void rank(const Flags& flags, const models::Matcher<Device>& matcher) {
  if (matcher.vocabulary.count(flags.query).known == 0)
    std::cerr << "the model knows no word of the query, so the scores mean nothing\n";
  std::vector<std::string> candidates;
  read_input(flags, matcher.vocabulary, [&](const std::vector<std::string>& texts) {
    candidates.insert(candidates.end(), texts.begin(), texts.end());
  });
  for (const auto& [index, score] : matcher.rank(flags.query, candidates)) {
    std::cout << exact(score) << '\t' << one_cell(candidates[index]) << '\n';
  }
}

template <class Device>
void export_vectors(const Flags& flags, const models::Matcher<Device>& matcher) {
  io::AtomicFile file(flags.output);
  Index count = 0;
  read_input(flags, matcher.vocabulary, [&](const std::vector<std::string>& texts) {
    const auto vectors = matcher.vectors(texts);
    const float* value = vectors.data();
    std::string lines;
    for (const std::string& each : texts) {
      lines += one_cell(each);
      for (Index i = 0; i < vectors.dims()[1]; ++i) lines += (i == 0 ? '\t' : ' ') + exact(*value++);
      lines += '\n';
    }
    write_text(file, lines);
    count += std::ssize(texts);
  });
  file.commit();
  std::cout << "wrote " << count << " vectors to " << std::filesystem::path(flags.output) << '\n';
}

template <class Device>
void predict(models::AnyQConfig config, const models::Matcher<Device>& matcher) {
  config.net = matcher.net.options();
  config.use_labels(matcher.labels);
  const TestSet test_set(config, matcher.vocabulary);
  io::AtomicFile file(config.result_file);
  const Predictions found = test_set.predict(matcher.net);
  write_text(file, test_set.result_file(found));
  file.commit();
  test_set.report(found);
  std::cout << "wrote " << found.scores.size() << " results to " << config.result_file << '\n';
}

/// The latest run's model of `use_epoch`. If the config leaves that open, a run that ended early gives its last.
std::filesystem::path chosen_epoch(const models::AnyQConfig& config) {
  const auto file_of = [&](Index epoch) {
    return config.model_folder / std::to_string(epoch) / models::Matcher<>::file_name;
  };
  const std::vector<std::filesystem::path> latest = io::RunOutput::latest_files(config.model_folder);
  Index reached = config.use_epoch;
  while (reached >= 0 && std::ranges::count(latest, file_of(reached)) == 0) --reached;
  const Index epoch = config.states_use_epoch || reached < 0 ? config.use_epoch : reached;
  std::filesystem::path file = file_of(epoch);
  if (!exists(file)) throw IoError(file.string() + ": no model has been saved there; train first, or change use_epoch");
  // A folder without the list of the latest run's files has only their times to go by.
  if (latest.empty() ? exists(file_of(0)) && last_write_time(file) < last_write_time(file_of(0)) : epoch != reached) {
    throw IoError(file.string() + ": it is left from an earlier run; " +
                  (reached < 0 ? "lower use_epoch" : "set use_epoch to " + std::to_string(reached)) +
                  " for the latest run's model, or name this one with --model");
  }
  std::cerr << "using " << file << "; use_epoch counts from 0\n";
  return file;
}

template <class Device>
void run_task(const Flags& flags, const models::AnyQConfig& config, examples::Team& team) {
  // A table that is on the servers cannot be copied for replicas.
  const std::vector<Device> devices =
      examples::replica_devices(flags, {.gpus = flags.gpus, .follows_cpu_num = !flags.has_servers()});
  const examples::DeviceScope scope(devices.front());
  if (flags.task_type == "train") return Training<Device>(flags, config, team, devices).run();
  const auto matcher =
      models::Matcher<Device>::load(flags.model.empty() ? chosen_epoch(config) : std::filesystem::path(flags.model));
  if (flags.task_type == "rank") return rank(flags, matcher);
  if (flags.task_type == "export") return export_vectors(flags, matcher);
  predict(config, matcher);
}

[[maybe_unused]] const bool added = examples::add_backend(backends, {run_task<examples::Device>, examples::nccl_job});

}  // namespace
}  // namespace simnet
