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

/// Those of a saved detector, or of a checkpoint that was given them.
std::optional<models::DetectorSettings> stored_settings(const io::SafetensorsReader& file);

std::filesystem::path detector_file_at(const std::filesystem::path& path);

/// A folder stands for its model, its best model, or its newest checkpoint.
std::filesystem::path saved_detector_at(const std::filesystem::path& path);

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

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/models/ssd/impl/detector_file.ipp>
#endif
