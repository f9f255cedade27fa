// The bodies of models/ssd/detector_file.hpp.
#pragma once

#include <sampan/models/ssd/detector_file.hpp>

namespace sampan::detail {

/// Roughly, and never more than the network has.
inline double least_weights(const models::DetectorSettings& settings) {
  const auto product = [](auto... sizes) { return (static_cast<double>(sizes) * ...); };
  const std::optional<models::MobileNetOptions>& net = settings.mobilenet;
  const double last = net ? std::floor(1024 * net->width) : 1;
  double count = net ? last * (last + product(net->classes)) : 0;
  // Each of a backbone's maps has at least half the channels of the next.
  std::vector<double> channels(settings.priors.size() - std::min(settings.priors.size(), settings.extras.size()));
  for (std::size_t map = 0; map < channels.size(); ++map) {
    channels[map] = std::max(std::floor(last / std::exp2(static_cast<double>(channels.size() - 1 - map))), 1.0);
  }
  for (const auto [middle, out] : settings.extras) {
    count += product(channels.empty() ? last : channels.back(), middle) + product(middle, out, 9);
    channels.push_back(product(out));
  }
  for (std::size_t map = 0; map < settings.priors.size(); ++map) {
    count += product(channels[map], settings.priors[map].size(), 4 + settings.classes.size());
  }
  return count;
}

SAMPAN_BODY std::optional<models::DetectorSettings> stored_settings(const io::SafetensorsReader& file) {
  const ByteSource& source = ReaderAccess::source(file);
  const std::string key(models::DetectorSettings::checkpoint_name);
  std::string json;
  if (checkpoint::is_checkpoint(file.metadata())) {
    const checkpoint::File saved(file);
    if (saved.find(key) == nullptr) return {};
    StateLoad load = *saved.find(key);
    if (!load.values.contains("settings")) return {};
    json = StateReader(load).text("settings");
  } else if (file.metadata().contains(key)) {
    json = file.metadata().at(key);
  } else {
    return {};
  }
  models::DetectorSettings settings = parse_detector_settings(json, source.name());
  double held = 0;
  for (const io::TensorInfo& tensor : file.tensors()) held += static_cast<double>(tensor.dims.product());
  if (least_weights(settings) > held) source.refuse("its metadata describes a larger network than it holds");
  return settings;
}

SAMPAN_BODY std::filesystem::path detector_file_at(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? path / models::detector_file_name : path;
}

SAMPAN_BODY std::filesystem::path saved_detector_at(const std::filesystem::path& path) {
  std::filesystem::path file = safetensors::weights_file_at(detector_file_at(path));
  std::error_code ignored;
  if (file == path || exists(file, ignored)) return file;
  if (std::filesystem::path best = path / "best_model" / models::detector_file_name; exists(best, ignored)) return best;
  const std::vector<io::CheckpointInfo> checkpoints = io::list_checkpoints(path);
  return checkpoints.empty() ? file : checkpoints.back().path;
}

}  // namespace sampan::detail
