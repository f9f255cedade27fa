// Loads a saved model for eval and infer, on any device.
#pragma once

#include <filesystem>
#include <sampan/models/detect_all.hpp>
#include <sampan/models/detector.hpp>

#include "mobilenet_ssd/backend.hpp"

namespace ssd {

using namespace sampan;

inline vision::InputFormat with_flags(vision::InputFormat input, const Flags& flags) {
  input.height = flags.resize_h.value_or(input.height);
  input.width = flags.resize_w.value_or(input.width);
  for (std::size_t channel = 0; channel < 3; ++channel)
    input.mean.at(channel) = flags.mean.at(channel).value_or(input.mean.at(channel));
  return input;
}

template <class Device>
Model load_model(const Flags& flags, const std::filesystem::path& path) {
  auto detector = models::Detector<Device>::load(path);
  models::DetectorSettings settings = detector.settings();
  settings.input = with_flags(settings.input, flags);
  if (settings != detector.settings()) detector = {detector.network(), settings};

  const auto detect =
      [=, options = models::DetectOptions{flags.confs_threshold, flags.suppression()}](const vision::Image& image) {
        const std::vector<models::NamedDetection> found = detector.detect(image, options);
        return Model::Found(found.begin(), found.end());
      };
  const models::DetectAllOptions options{
      flags.batch_size.value_or(32), flags.workers, {.nms_threshold = flags.suppression()}};
  const auto detect_all = [=](const vision::Annotations& images) {
    return models::detect_all(detector.network(), images, detector.settings().input, options);
  };
  return {settings.classes, detect, detect_all};
}

}  // namespace ssd
