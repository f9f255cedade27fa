// The same, with `Cuda` for `Cpu`.
#include <sampan/cuda.cuh>

#include "gpt/training.hpp"

namespace gpt {

gpu::Diagnosis diagnose_gpu() { return gpu::diagnose(); }

void run_on_gpu(const Flags& flags) {
  // --seed promises a run that repeats.
  gpu::set_deterministic(true);
  run<Cuda>(flags);
}

}  // namespace gpt
