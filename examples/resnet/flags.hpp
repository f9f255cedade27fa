// The example's settings, and its way to the GPU: gpu.cu, or no_gpu.cpp in a build without CUDA.
#pragma once

#include <sampan/engine/cuda/availability.hpp>
#include <string>
#include <vector>

#include "common/training_flags.hpp"

namespace resnet {

struct Flags : examples::TrainingFlags {
  std::string weights;
  std::string labels;
  std::vector<std::string> photos;

  std::string data_dir;
  std::string model = "resnet.safetensors";
  bool freeze_backbone = false;
  int epochs = 3;
  int batch_size = 16;
  double lr = 3e-3;
  int image_size = 224;
};

sampan::gpu::Diagnosis diagnose_gpu();
void run_on_gpu(const Flags& flags);

}  // namespace resnet
