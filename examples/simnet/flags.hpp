// The example's settings, and its way to the GPU: gpu.cu, or no_gpu.cpp in a build without CUDA.
#pragma once

#include <memory>
#include <optional>
#include <sampan/engine/cuda/availability.hpp>
#include <string>

#include "common/team.hpp"

namespace sampan::models {
struct AnyQConfig;
}

namespace simnet {

struct Flags : examples::JobFlags {
  std::string task_type = "train";
  std::string conf_file_path;
  std::string model;
  std::string query;
  std::string input;
  std::string output;
  std::optional<sampan::Index> batch_size;
  int workers = 1;
  int gpus = 1;
};

sampan::gpu::Diagnosis diagnose_gpu();
void run_on_gpu(const Flags& flags, const sampan::models::AnyQConfig& config, examples::Team& team);
std::unique_ptr<sampan::dist::Job> nccl_job();

/// Runs as a parameter server, until the trainers have left.
void serve(const Flags& flags, const sampan::models::AnyQConfig& config);

}  // namespace simnet
