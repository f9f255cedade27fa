// The example's settings, and its way to the GPU: gpu.cu, or no_gpu.cpp in a build without CUDA.
#pragma once

#include <sampan/engine/cuda/availability.hpp>
#include <string>

#include "common/training_flags.hpp"

namespace gpt {

struct Flags : examples::TrainingFlags {
  std::string text;
  std::string model = "gpt.safetensors";
  bool sample_only = false;

  sampan::Index context = 64;
  sampan::Index width = 128;
  sampan::Index heads = 4;
  sampan::Index layers = 4;
  double dropout = 0;

  sampan::Index steps = 500;
  sampan::Index batch_size = 16;
  double lr = 2e-3;

  std::string prompt;
  sampan::Index length = 300;
  double temperature = 0.8;
  sampan::Index top_k = 0;
};

sampan::gpu::Diagnosis diagnose_gpu();
void run_on_gpu(const Flags& flags);

}  // namespace gpt
