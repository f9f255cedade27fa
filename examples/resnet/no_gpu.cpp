// Takes the place of gpu.cu in a build without CUDA.
#include "common/gpu_driver.hpp"
#include "resnet/flags.hpp"

namespace resnet {

sampan::gpu::Diagnosis diagnose_gpu() { return examples::built_without_cuda(); }

void run_on_gpu(const Flags& /*flags*/) { throw sampan::DeviceError(diagnose_gpu().message); }

}  // namespace resnet
