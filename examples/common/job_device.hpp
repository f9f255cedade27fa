// What device.hpp has, and more for the examples that train with replicas or as a job.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <sampan/dist/environment.hpp>
#include <sampan/dist/replicas.hpp>
#include <vector>

#include "common/device.hpp"
#include "common/join_job.hpp"

#ifdef SAMPAN_EXAMPLES_NCCL
#include <sampan/dist/nccl.hpp>
#endif

namespace examples {

/// How many replicas a trainer has.
struct ReplicaCounts {
  std::optional<int> gpus;  ///< empty for all that there are
  bool follows_cpu_num;     ///< otherwise, the CPU has one
};

#ifdef SAMPAN_EXAMPLES_CUDA
inline namespace on_cuda {

using DeviceScope = sampan::gpu::Scope;

inline std::unique_ptr<sampan::dist::Job> nccl_job() {
#ifdef SAMPAN_EXAMPLES_NCCL
  return std::make_unique<sampan::dist::NcclJob>();
#else
  throw sampan::DeviceError("--update_method=nccl2: this build has no NCCL; install it, and build again");
#endif
}

/// The first GPUs, or the first that FLAGS_selected_gpus names. In a job, the trainers of a machine take one each, in
/// turn.
inline std::vector<Device> replica_devices(const JobFlags& flags, const ReplicaCounts& counts) {
  if (flags.update_method == "nccl2") return {Device{}};
  const int present = sampan::gpu::count();
  const std::vector<int> selected = sampan::dist::gpus_from_environment(present);
  const int usable = selected.empty() ? present : static_cast<int>(selected.size());
  const auto nth = [&](sampan::Index n) {
    if (selected.empty()) return Device(static_cast<int>(n));
    if (n >= usable) throw sampan::DeviceError("more GPUs are asked for than FLAGS_selected_gpus names");
    return Device(selected[static_cast<std::size_t>(n)]);
  };
  if (flags.is_job()) return {nth(sampan::dist::ranks_from_environment().local_rank % usable)};
  std::vector<Device> devices;
  while (std::ssize(devices) < counts.gpus.value_or(usable)) devices.push_back(nth(std::ssize(devices)));
  return devices;
}

}  // namespace on_cuda
#else
inline namespace on_cpu {

struct DeviceScope {
  explicit DeviceScope(Device /*device*/) {}
};

inline constexpr NcclJobMaker nccl_job = nullptr;

inline std::vector<Device> replica_devices(const JobFlags& /*flags*/, const ReplicaCounts& counts) {
  return std::vector<Device>(
      counts.follows_cpu_num ? static_cast<std::size_t>(sampan::dist::replicas_from_environment()) : 1);
}

}  // namespace on_cpu
#endif

}  // namespace examples
