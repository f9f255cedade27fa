// Data parallelism over NCCL, with one GPU a rank. It needs the target sampan::nccl.
#pragma once
#include <sampan/core/begin_header.inc>

#include <cstddef>
#include <memory>
#include <sampan/dist/collective/collective_job.hpp>
#include <sampan/dist/collective/nccl_communicator.hpp>
#include <sampan/dist/collective/options.hpp>
#include <sampan/dist/replicas/nccl_link.hpp>
#include <sampan/optim/prebuilt_program.hpp>
#include <vector>

namespace sampan::dist {

/// A job of the processes that sampan_launch, torchrun, mpirun, mpiexec or srun has started; without those, a job of
/// one. While it lives, `Cuda{}` on this thread is its GPU, so make it before the model. That is the GPU of its local
/// rank, among those of FLAGS_selected_gpus if that is set, or the only one that it sees. Each rank needs its own.
///
/// It trains as an MpiJob does. Up to 4096 ranks meet at rank 0, which listens on the master's address (by default
/// 127.0.0.1:29500) and passes on NCCL's id, heartbeats and small messages. That channel is the parameter servers', so
/// its errors call the ranks trainers, and the listener server 0. The token does not cover NCCL's own links.
///
/// The host does not wait for a bucket, but a step reads the GPU for what the ranks must agree on: the loss and its
/// weight, bad data, sparse rows, and whether the sum is finite. So it cannot be captured.
///
/// There is no path without NCCL. Every rank gets a JobError if NCCL reports an error, if a collective has not ended
/// within the deadline, or if a call of NCCL has not returned after the deadline or 2 minutes, whichever is longer;
/// that call's thread is left behind. The failed step makes no update, but may have changed buffers.
class NcclJob final : public detail::CollectiveJob {
 public:
  explicit NcclJob(const CollectiveOptions& options = {}) : NcclJob(ranks_from_environment(), options) {}
  explicit NcclJob(const Ranks& ranks, const CollectiveOptions& options = {})
      : CollectiveJob(connect(ranks, options), options.bucket_bytes), scope_(gpu_for(ranks)) {}

 private:
  static Cuda gpu_for(const Ranks& ranks) {
    int count = 0;
    detail::nvidia::tolerate(cudaGetDeviceCount(&count));
    if (const std::vector<int> gpus = gpus_from_environment(count); !gpus.empty()) {
      return Cuda(gpus[static_cast<std::size_t>(ranks.local_rank) % gpus.size()]);
    }
    // A scheduler may show each process only its own GPU.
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
