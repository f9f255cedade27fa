// The same tasks, with `Cuda` for `Cpu`.
#include <sampan/cuda.cuh>
#include <vector>

#include "common/gpu_job.cuh"
#include "simnet/tasks.hpp"

namespace simnet {

gpu::Diagnosis diagnose_gpu() { return gpu::diagnose(); }

void run_on_gpu(const Flags& flags, const models::AnyQConfig& config, examples::Team& team) {
  const std::vector<Cuda> devices = examples::gpus_for(flags, flags.gpus);
  const gpu::Scope scope(devices.front());
  run_task(flags, config, team, devices);
}

std::unique_ptr<dist::Job> nccl_job() { return examples::nccl_job(); }

}  // namespace simnet
