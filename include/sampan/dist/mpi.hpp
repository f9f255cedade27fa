// Data parallelism over MPI. It needs the target sampan::mpi.
#pragma once
#include <sampan/core/begin_header.inc>

#include <concepts>
#include <memory>
#include <sampan/dist/collective/collective_job.hpp>
#include <sampan/dist/collective/mpi_communicator.hpp>
#include <sampan/dist/collective/options.hpp>

namespace sampan::dist {

/// A job of the processes that mpirun or srun has started; without a launcher, a job of one. It starts MPI unless
/// the program has, and then also ends it at exit. Under another launcher, it throws a ValueError.
class MpiJob final : public detail::CollectiveJob {
 public:
  explicit MpiJob(const CollectiveOptions& options = {}) : MpiJob(MPI_COMM_WORLD, options) {}
  /// Of the ranks of a communicator, all of which must make it. It talks on a copy of its own.
  template <std::same_as<MPI_Comm> Communicator>  // or `{}` would be taken for one
  explicit MpiJob(Communicator ranks, const CollectiveOptions& options = {})
      : CollectiveJob(connect(ranks, options), options.bucket_bytes) {}

 private:
  static std::unique_ptr<detail::Communicator> connect(MPI_Comm ranks, const CollectiveOptions& options) {
    check_bucket_bytes(options.bucket_bytes);
    return std::make_unique<detail::MpiCommunicator>(ranks, options.deadline);
  }
};

}  // namespace sampan::dist

#include <sampan/core/end_header.inc>
