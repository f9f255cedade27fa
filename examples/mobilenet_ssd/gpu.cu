// The same tasks, with `Cuda` for `Cpu`.
#include <sampan/cuda.cuh>
#include <vector>

#include "mobilenet_ssd/model.hpp"
#include "mobilenet_ssd/training.hpp"

namespace ssd {
namespace {

void train_on_gpu(const Flags& flags, const Plan& plan) {
  std::vector<Cuda> devices;
  for (int ordinal = 0; ordinal < (flags.parallel ? gpu::count() : 1); ++ordinal) devices.emplace_back(ordinal);
  Training<Cuda>(flags, plan, devices).run();
}

}  // namespace

gpu::Diagnosis diagnose_gpu() { return gpu::diagnose(); }

Backend gpu_backend() { return {train_on_gpu, load_model<Cuda>}; }

}  // namespace ssd
