// The example's settings, and its way to each device.
#pragma once

#include <string>

#include "common/backends.hpp"

namespace gpt {

struct Flags : examples::TrainingFlags {
  std::string text;
  std::string encoding = "UTF-8";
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

inline examples::Backends<void (*)(const Flags&)> backends;

}  // namespace gpt
