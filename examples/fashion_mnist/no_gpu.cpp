// Takes the place of gpu.cu in a build without CUDA.
#include "common/gpu_driver.hpp"
#include "fashion_mnist/flags.hpp"

namespace fashion_mnist {

sampan::gpu::Diagnosis diagnose_gpu() { return examples::built_without_cuda(); }

void train_and_test_on_gpu(const Flags& /*flags*/) { throw sampan::DeviceError(diagnose_gpu().message); }

}  // namespace fashion_mnist
