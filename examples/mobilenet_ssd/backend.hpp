// What the example asks of a device.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <sampan/models/pretrained_ssd.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <sampan/vision/image.hpp>
#include <string>
#include <vector>

#include "common/backends.hpp"
#include "common/team.hpp"
#include "mobilenet_ssd/flags.hpp"

namespace ssd {

using namespace sampan;

/// All that a training run starts from.
struct Plan {
  vision::Annotations training;
  vision::Annotations validation;
  models::DetectorSettings settings;
  std::optional<models::PretrainedSsd> pretrained;
};

inline vision::InputFormat with_flags(vision::InputFormat input, const Flags& flags) {
  input.height = flags.resize_h.value_or(input.height);
  input.width = flags.resize_w.value_or(input.width);
  if (flags.image.range) input.pixel_range = flags.image.range;
  for (std::size_t channel = 0; channel < 3; ++channel)
    input.mean.at(channel) = flags.mean.at(channel).value_or(input.mean.at(channel));
  return input;
}

/// A saved model, loaded on some device.
struct Model {
  using Found = std::vector<vision::Detection>;

  models::DetectorSettings settings;
  std::function<std::vector<Found>(const std::vector<vision::Image>&)> detect;
  std::function<std::vector<Found>(const vision::Annotations&)> detect_all;
};

struct Backend {
  void (*train)(const Flags& flags, const Plan& plan, examples::Team& team);
  Model (*load)(const Flags& flags, const std::filesystem::path& path);
  examples::NcclJobMaker nccl_job;
};

inline examples::Backends<Backend> backends;

}  // namespace ssd
