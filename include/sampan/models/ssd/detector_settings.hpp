// What a saved detector holds besides its weights. Link sampan::vision.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <sampan/io/files/json_config.hpp>
#include <sampan/models/mobilenet_ssd.hpp>
#include <sampan/tensor/saved_state.hpp>
#include <sampan/vision/datasets/image_set.hpp>
#include <sampan/vision/input_format.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan {
namespace models {

/// It can go into a checkpoint, which then refuses other settings, and which Detector::load takes.
///
/// It is stored as a JSON object with `format` (1) and these members: as the metadata `detector` of a saved model, and
/// as the text `detector/settings` of a checkpoint. `input` has InputFormat's members, with `pixel_range` as an
/// optional [black, white]. `priors` has at most 1,024 [width, height] for each map, and `extras` a [middle, out] for
/// each. `mobilenet` is null for another backbone, and `trained_on` is optional.
struct DetectorSettings {
  static constexpr std::string_view checkpoint_name = "detector";

  std::vector<std::string> classes{};  ///< by label, from the background on
  vision::InputFormat input = vision::mobilenet_ssd_format();
  std::vector<vision::PriorShapes> priors = vision::mobilenet_ssd_priors();
  std::vector<SsdExtra> extras = ssd_extras();
  std::optional<MobileNetOptions> mobilenet = MobileNetOptions{};  ///< empty for another backbone
  vision::ImageSet trained_on{};  ///< what an evaluation must leave out; empty if that is not known

  /// Of MobileNet and of the extras, which become the usual ones at that width.
  void set_width(double width);

  SsdOptions ssd_options() const { return {std::ssize(classes), priors, extras}; }

  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader) const;

  friend bool operator==(const DetectorSettings&, const DetectorSettings&) = default;
};

/// A fresh network with these settings.
template <AnyDevice Device = Cpu>
MobileNetSsd<Device> mobilenet_ssd(const DetectorSettings& settings) {
  if (!settings.mobilenet) detail::fail<ValueError>("mobilenet_ssd: the settings are for another backbone");
  return MobileNetSsd<Device>(MobileNetV1<Device>(*settings.mobilenet), settings.ssd_options());
}

}  // namespace models

namespace detail {

JsonConfig::Json detector_json(const models::DetectorSettings& settings);
models::DetectorSettings parse_detector_settings(std::string_view json, const std::string& origin);

}  // namespace detail

inline void models::DetectorSettings::save_state(StateWriter& writer) const {
  writer.text("settings", detail::detector_json(*this).dump());
}

inline void models::DetectorSettings::load_state(StateReader& reader) const {
  DetectorSettings saved = detail::parse_detector_settings(reader.text("settings"), "its settings");
  // The full range gives the pixels that no range gave, to within 1.
  if (!saved.input.pixel_range && input.pixel_range == vision::PixelRange{})
    saved.input.pixel_range = input.pixel_range;
  const auto before = detail::detector_json(saved);
  const auto now = detail::detector_json(*this);
  std::string changes;
  for (const auto& item : now.items()) {
    if (item.key() == "trained_on" || before.at(item.key()) == item.value()) continue;
    changes += detail::text(changes.empty() ? "" : "; ", "'", item.key(), "' was ",
                            detail::printable(before.at(item.key()).dump()), ", but is now ",
                            detail::printable(item.value().dump()));
  }
  if (!changes.empty()) throw IoError(changes);
  if (!saved.trained_on.empty() && saved.trained_on != trained_on) {
    throw IoError("it was trained on other images than the settings' `trained_on` has now");
  }
}

}  // namespace sampan

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/models/ssd/impl/detector_settings.ipp>
#endif
