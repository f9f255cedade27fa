// What the examples' gpu.cu files share.
#pragma once

#include <memory>
#include <sampan/cuda.cuh>
#include <sampan/dist/environment.hpp>
#include <sampan/dist/job.hpp>
#include <vector>

#include "common/job_flags.hpp"

#ifdef SAMPAN_EXAMPLES_NCCL
#include <sampan/dist/nccl.cuh>
#endif

namespace examples {

inline std::unique_ptr<sampan::dist::Job> nccl_job() {
#ifdef SAMPAN_EXAMPLES_NCCL
  return std::make_unique<sampan::dist::NcclJob>();
#else
  throw sampan::DeviceError("--update_method=nccl2: this build has no NCCL; install it, and build again");
#endif
}

/// The first `count` GPUs. In a job, the trainers of a machine take one each, in turn.
inline std::vector<sampan::Cuda> gpus_for(const JobFlags& flags, int count) {
  if (flags.update_method == "nccl2") return {sampan::Cuda{}};
  if (flags.is_job())
    return {sampan::Cuda(static_cast<int>(sampan::dist::ranks_from_environment().local_rank % sampan::gpu::count()))};
  std::vector<sampan::Cuda> devices;
  while (std::ssize(devices) < count) devices.emplace_back(static_cast<int>(devices.size()));
  return devices;
}

}  // namespace examples
