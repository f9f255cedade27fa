// What the example asks of a device, and its way to the GPU: gpu.cu, or no_gpu.cpp in a build without CUDA.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <sampan/engine/cuda/availability.hpp>
#include <sampan/vision/datasets/annotations.hpp>
#include <sampan/vision/image.hpp>
#include <string>
#include <vector>

#include "common/team.hpp"
#include "mobilenet_ssd/flags.hpp"

namespace ssd {

struct Plan;

/// A saved model, loaded on some device.
struct Model {
  using Found = std::vector<sampan::vision::Detection>;

  std::vector<std::string> classes;
  std::function<Found(const sampan::vision::Image&)> detect;
  std::function<std::vector<Found>(const sampan::vision::Annotations&)> detect_all;
};

struct Backend {
  void (*train)(const Flags& flags, const Plan& plan, examples::Team& team);
  Model (*load)(const Flags& flags, const std::filesystem::path& path);
};

sampan::gpu::Diagnosis diagnose_gpu();
Backend gpu_backend();
std::unique_ptr<sampan::dist::Job> nccl_job();

}  // namespace ssd
