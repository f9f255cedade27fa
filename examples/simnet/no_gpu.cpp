// Takes the place of gpu.cu in a build without CUDA.
#include "common/gpu_driver.hpp"
#include "simnet/flags.hpp"

namespace simnet {

sampan::gpu::Diagnosis diagnose_gpu() { return examples::built_without_cuda(); }

void run_on_gpu(const Flags& /*flags*/, const sampan::models::AnyQConfig& /*config*/, examples::Team& /*team*/) {
  throw sampan::DeviceError(diagnose_gpu().message);
}

std::unique_ptr<sampan::dist::Job> nccl_job() {
  throw sampan::DeviceError("--update_method=nccl2: " + diagnose_gpu().message);
}

}  // namespace simnet
