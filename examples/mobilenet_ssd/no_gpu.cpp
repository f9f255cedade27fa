// Takes the place of gpu.cu in a build without CUDA.
#include "common/gpu_driver.hpp"
#include "mobilenet_ssd/backend.hpp"

namespace ssd {

sampan::gpu::Diagnosis diagnose_gpu() { return examples::built_without_cuda(); }

Backend gpu_backend() { throw sampan::DeviceError(diagnose_gpu().message); }

std::unique_ptr<sampan::dist::Job> nccl_job() {
  throw sampan::DeviceError("--update_method=nccl2: " + diagnose_gpu().message);
}

}  // namespace ssd
