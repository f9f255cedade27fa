// The collectives of a job, on MPI.
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <memory>
#include <sampan/dist/collective/communicator.hpp>
#include <sampan/dist/collective/mpi_runtime.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(MPI_Comm ranks, std::chrono::milliseconds deadline) : team_(ranks, deadline) {}
  SAMPAN_DECL ~MpiCommunicator() override;

  Index rank() const override { return team_.rank(); }
  Index size() const override { return team_.size(); }

  /// Each rank sends its length with the start of its bytes. Only if some are longer does a second call follow.
  SAMPAN_DECL void start_gather(std::string bytes) override;

  SAMPAN_DECL bool has_gathered() override;
  SAMPAN_DECL std::vector<std::string> gathered() override;

  Memory& memory() const override { return Cpu::memory(); }
  SAMPAN_DECL CollectiveKernels kernels(DType dtype) const override;
  SAMPAN_DECL void start_sum(const Array& array) override;
  SAMPAN_DECL void start_broadcast(const Array& array, Index root) override;
  SAMPAN_DECL void progress() override;
  SAMPAN_DECL void wait() override;
  SAMPAN_DECL void close() override;
  void abandon() noexcept override { team_.abandon(); }

 private:
  struct Head {
    std::uint64_t length;
    std::array<char, 504> start;
  };

  /// Everything that MPI may still read or write.
  struct Work {
    MPI_Request gather = MPI_REQUEST_NULL;
    std::string own;
    std::vector<Head> heads;
    std::string tails;
    std::vector<int> counts;  ///< empty until the heads have come
    std::vector<int> offsets;
    std::vector<MPI_Request> requests;
    std::vector<Array> arrays;
  };

  void start_tails();

  /// MPI counts in int.
  template <class Start>
  void in_pieces(const Array& array, const Start& start) {
    constexpr std::size_t piece = std::size_t{1} << 26;
    work_->arrays.push_back(array);
    for (std::size_t done = 0; done < array.bytes(); done += piece) {
      start(array.data<char>() + done, std::min(piece, array.bytes() - done),
            &work_->requests.emplace_back(MPI_REQUEST_NULL));
    }
  }

  mpi::Team team_;
  std::shared_ptr<Work> work_ = std::make_shared<Work>();
  std::size_t completed_ = 0;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_MPI)
#include <sampan/dist/collective/impl/mpi_communicator.ipp>
#endif
