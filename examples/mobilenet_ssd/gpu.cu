// The same tasks, with `Cuda` for `Cpu`.
#include <sampan/cuda.cuh>
#include <vector>

#include "mobilenet_ssd/model.hpp"
#include "mobilenet_ssd/training.hpp"

namespace ssd {
namespace {

void train_on_gpu(const Flags& flags, const Plan& plan) {
  std::vector<Cuda> devices;
  const int count = flags.parallel ? gpu::count() : 1;
  while (std::ssize(devices) < count) devices.emplace_back(static_cast<int>(devices.size()));
  Training<Cuda>(flags, plan, devices).run();
}

}  // namespace

gpu::Diagnosis diagnose_gpu() { return gpu::diagnose(); }

Backend gpu_backend() { return {train_on_gpu, load_model<Cuda>}; }

}  // namespace ssd
