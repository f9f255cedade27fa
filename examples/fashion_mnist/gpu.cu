// The same training, with `Cuda` for `Cpu`.
#include <sampan/cuda.cuh>

#include "fashion_mnist/training.hpp"

namespace fashion_mnist {

gpu::Diagnosis diagnose_gpu() { return gpu::diagnose(); }

void train_and_test_on_gpu(const Flags& flags) {
  // --seed promises a run that repeats.
  gpu::set_deterministic(true);
  train_and_test<Cuda>(flags);
}

}  // namespace fashion_mnist
