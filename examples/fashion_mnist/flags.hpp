// The example's settings, and its way to the GPU: gpu.cu, or no_gpu.cpp in a build without CUDA.
#pragma once

#include <optional>
#include <sampan/engine/cuda/availability.hpp>
#include <string>

#include "common/training_flags.hpp"

namespace fashion_mnist {

struct Flags : examples::TrainingFlags {
  std::string data_dir;
  std::string mirror;
  std::string weights = "fashion_mnist.safetensors";
  int epochs = 2;
  int batch_size = 64;
  std::string optimizer = "adam";
  std::string dtype = "float32";
  std::optional<double> lr;
};

sampan::gpu::Diagnosis diagnose_gpu();
void train_and_test_on_gpu(const Flags& flags);

}  // namespace fashion_mnist
