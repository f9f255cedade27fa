// The example's settings, and its way to each device.
#pragma once

#include <sampan/vision/images/image_info.hpp>
#include <string>
#include <vector>

#include "common/backends.hpp"

namespace resnet {

struct Flags : examples::TrainingFlags {
  std::string weights;
  std::string labels;
  std::vector<std::string> photos;
  sampan::vision::ImageOptions image;

  std::string data_dir;
  std::string model = "resnet.safetensors";
  bool freeze_backbone = false;
  int epochs = 3;
  int batch_size = 16;
  double lr = 3e-3;
  int image_size = 224;
};

inline examples::Backends<void (*)(const Flags&)> backends;

}  // namespace resnet
