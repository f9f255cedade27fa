// A saved detector: one safetensors file, with its settings in the metadata. Link sampan::vision.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sampan/io/weights.hpp>
#include <sampan/models/detector_settings.hpp>
#include <string>
#include <string_view>
#include <variant>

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
  const double last = settings.mobilenet ? std::floor(1024 * settings.mobilenet->width) : 0;
  double count = last * (last + product(settings.mobilenet ? settings.mobilenet->classes : 0));
  for (const auto [middle, out] : settings.extras) count += std::abs(product(middle, out, 9));
  for (const vision::PriorShapes& level : settings.priors) count += product(level.size(), settings.classes.size());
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
