// A saved detector: one safetensors file, with its settings in the metadata. Link sampan::vision.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sampan/io/checkpoint/list.hpp>
#include <sampan/io/weights/weights.hpp>
#include <sampan/models/ssd/detector_settings.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan {
namespace models {

/// The name of a detector's file in a folder.
inline constexpr std::string_view detector_file_name = "model.safetensors";

}  // namespace models

namespace detail {

template <class Backbone, class Device, class P>
void check_settings_fit(const char* operation, const models::Ssd<Backbone, Device, P>& net,
                        const models::DetectorSettings& settings) {
  settings.input.validate();
  if (net.options().classes != std::ssize(settings.classes)) {
    fail<ValueError>(operation, ": the network has ", net.options().classes, " classes, but the settings name ",
                     settings.classes.size(), "; both count the background");
  }
  if (net.options() != settings.ssd_options()) {
    fail<ValueError>(operation, ": the settings' priors or extras are not the network's");
  }
  if constexpr (std::same_as<Backbone, models::MobileNetV1<Device, P>>) {
    if (settings.mobilenet != net.backbone.options()) {
      fail<ValueError>(operation, ": the settings' `mobilenet` is not the backbone's options");
    }
  } else if (settings.mobilenet) {
    fail<ValueError>(operation, ": the backbone is no MobileNetV1, so the settings' `mobilenet` must be empty");
  }
}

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

/// Those of a saved detector, or of a checkpoint that was given them.
inline std::optional<models::DetectorSettings> stored_settings(const io::SafetensorsReader& file) {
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

inline std::filesystem::path detector_file_at(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored) ? path / models::detector_file_name : path;
}

/// A folder stands for its model, its best model, or its newest checkpoint.
inline std::filesystem::path saved_detector_at(const std::filesystem::path& path) {
  std::filesystem::path file = detector_file_at(path);
  std::error_code ignored;
  if (file == path || exists(file, ignored)) return file;
  if (std::filesystem::path best = path / "best_model" / models::detector_file_name; exists(best, ignored)) return best;
  const std::vector<io::CheckpointInfo> checkpoints = io::list_checkpoints(path);
  return checkpoints.empty() ? file : checkpoints.back().path;
}

}  // namespace detail

namespace models {

/// Replaces the file at `path` whole or not at all.
template <class Backbone, AnyDevice Device>
void save_detector(const std::filesystem::path& path, const Ssd<Backbone, Device>& net,
                   const DetectorSettings& settings) {
  detail::check_settings_fit("save_detector", net, settings);
  io::save_weights(detail::detector_file_at(path), net,
                   {{std::string(DetectorSettings::checkpoint_name), detail::detector_json(settings).dump()}});
}

}  // namespace models
}  // namespace sampan
