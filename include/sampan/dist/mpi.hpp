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
///
/// Every rank holds the whole model and makes the same update, so the weights stay equal to the bit. Ranks can take
/// different branches through the model, and a row-sparse gradient sends only its rows. Several optimizers can be
/// attached, if all ranks step them in one order. A parameter that the program writes after `attach` is compared at the
/// next step, and is a JobError if the ranks differ by more than 1e-4 of its norm. A GPU's gradients pass through the
/// host. A rank that fails leaves without MPI_Finalize, so the launcher reports an error.
///
/// If you start MPI yourself, ask for MPI_THREAD_MULTIPLE. Below that, a rank is heard only while it waits, so the
/// deadline also bounds its own work. Below MPI_THREAD_SERIALIZED, only the thread that started MPI may use a job;
/// Sampan starts it on a thread of its own, and so refuses an MPI that grants less.
class MpiJob final : public detail::CollectiveJob {
 public:
  explicit MpiJob(const CollectiveOptions& options = {}) : MpiJob(MPI_COMM_WORLD, options) {}
  /// Of the ranks of a communicator, all of which must make it. It talks on a copy of its own. MPI_COMM_SELF makes each
  /// process a separate run, under any launcher.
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
