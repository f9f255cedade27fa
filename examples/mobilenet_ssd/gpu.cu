// The same tasks, with `Cuda` for `Cpu`.
#include <sampan/cuda.cuh>
#include <vector>

#include "common/gpu_job.cuh"
#include "mobilenet_ssd/model.hpp"
#include "mobilenet_ssd/training.hpp"

namespace ssd {
namespace {

void train_on_gpu(const Flags& flags, const Plan& plan, examples::Team& team) {
  const std::vector<Cuda> devices = examples::gpus_for(flags, flags.parallel ? gpu::count() : 1);
  const gpu::Scope scope(devices.front());
  Training<Cuda>(flags, plan, team, devices).run();
}

}  // namespace

gpu::Diagnosis diagnose_gpu() { return gpu::diagnose(); }

Backend gpu_backend() { return {train_on_gpu, load_model<Cuda>}; }

std::unique_ptr<dist::Job> nccl_job() { return examples::nccl_job(); }

}  // namespace ssd
