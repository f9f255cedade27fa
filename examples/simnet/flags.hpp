// The example's settings, and its way to each device.
#pragma once

#include <optional>
#include <string>

#include "common/backends.hpp"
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

struct Backend {
  void (*run)(const Flags& flags, const sampan::models::AnyQConfig& config, examples::Team& team);
  examples::NcclJobMaker nccl_job;
};

inline examples::Backends<Backend> backends;

/// Runs as a parameter server, until the trainers have left.
void serve(const Flags& flags, const sampan::models::AnyQConfig& config);

}  // namespace simnet
