// The same, with `Cuda` for `Cpu`.
#include <sampan/cuda.cuh>

#include "resnet/tasks.hpp"

namespace resnet {

gpu::Diagnosis diagnose_gpu() { return gpu::diagnose(); }

void run_on_gpu(const Flags& flags) {
  // --seed promises a run that repeats.
  gpu::set_deterministic(true);
  run<Cuda>(flags);
}

}  // namespace resnet
