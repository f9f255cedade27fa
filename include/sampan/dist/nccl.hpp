// Data parallelism over NCCL, with one GPU a rank. It needs the target sampan::nccl.
#pragma once
#include <sampan/core/begin_header.inc>

#include <memory>
#include <sampan/dist/collective/collective_job.hpp>
#include <sampan/dist/collective/nccl_communicator.hpp>
#include <sampan/dist/collective/options.hpp>
#include <sampan/optim/prebuilt_program.hpp>

namespace sampan::dist {

/// A job of the processes that sampan_launch, torchrun, mpirun or srun has started; without those, a job of one. While
/// it lives, `Cuda{}` on this thread is the GPU of its local rank, so make it before the model.
class NcclJob final : public detail::CollectiveJob {
 public:
  explicit NcclJob(const CollectiveOptions& options = {}) : NcclJob(ranks_from_environment(), options) {}
  explicit NcclJob(const Ranks& ranks, const CollectiveOptions& options = {})
      : CollectiveJob(connect(ranks, options), options.bucket_bytes), scope_(gpu_for(ranks)) {}

 private:
  /// A scheduler may show each process only its own GPU.
  static Cuda gpu_for(const Ranks& ranks) {
    int count = 0;
    detail::nvidia::tolerate(cudaGetDeviceCount(&count));
    return Cuda(count == 1 ? 0 : static_cast<int>(ranks.local_rank));
  }

  static std::unique_ptr<detail::Communicator> connect(const Ranks& ranks, const CollectiveOptions& options) {
    check_bucket_bytes(options.bucket_bytes);
    return std::make_unique<detail::NcclCommunicator>(ranks, gpu_for(ranks), options);
  }

  gpu::Scope scope_;
};

}  // namespace sampan::dist

#include <sampan/core/end_header.inc>
