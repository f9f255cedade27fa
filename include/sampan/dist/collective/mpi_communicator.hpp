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

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know that MPI_Test completes a request
namespace sampan::detail {

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(MPI_Comm ranks, std::chrono::milliseconds deadline) : team_(ranks, deadline) {}
  ~MpiCommunicator() override {
    if (work_->gather != MPI_REQUEST_NULL || !work_->requests.empty()) mpi::keep_for_ever(work_);
  }

  Index rank() const override { return team_.rank(); }
  Index size() const override { return team_.size(); }

  /// Each rank sends its length with the start of its bytes. Only if some are longer does a second call follow.
  void start_gather(std::string bytes) override {
    Work& work = *work_;
    work.own = std::move(bytes);
    work.heads.assign(static_cast<std::size_t>(size()), Head{});
    work.counts.clear();
    Head& head = work.heads[static_cast<std::size_t>(rank())];
    head.length = work.own.size();
    work.own.copy(head.start.data(), head.start.size());
    mpi::check(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, work.heads.data(), sizeof(Head), MPI_BYTE, team_.comm(),
                              &work.gather),
               "MPI_Iallgather");
  }

  bool has_gathered() override {
    if (!team_.test(work_->gather)) return false;
    if (work_->counts.empty()) start_tails();
    return team_.test(work_->gather);
  }

  std::vector<std::string> gathered() override {
    poll_until([&] { return has_gathered(); });
    const Work& work = *work_;
    std::vector<std::string> all;
    for (std::size_t i = 0; i < work.heads.size(); ++i) {
      const Head& head = work.heads[i];
      all.emplace_back(head.start.data(), std::min<std::size_t>(head.length, head.start.size()))
          .append(work.tails, static_cast<std::size_t>(work.offsets[i]), static_cast<std::size_t>(work.counts[i]));
    }
    return all;
  }

  Memory& memory() const override { return Cpu::memory(); }
  CollectiveKernels kernels(DType dtype) const override {
    return dtype == DType::f64 ? collective_kernels<double, Cpu>() : collective_kernels<float, Cpu>();
  }

  void start_sum(const Array& array) override {
    const bool is_double = array.dtype() == DType::f64;
    in_pieces(array, [&](void* data, std::size_t bytes, MPI_Request* request) {
      const auto count = static_cast<int>(bytes / size_of(array.dtype()));
      mpi::check(
          MPI_Iallreduce(MPI_IN_PLACE, data, count, is_double ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, team_.comm(), request),
          "MPI_Iallreduce");
    });
  }

  void start_broadcast(const Array& array, Index root) override {
    in_pieces(array, [&](void* data, std::size_t bytes, MPI_Request* request) {
      mpi::check(MPI_Ibcast(data, static_cast<int>(bytes), MPI_BYTE, static_cast<int>(root), team_.comm(), request),
                 "MPI_Ibcast");
    });
  }

  void progress() override {
    std::vector<MPI_Request>& requests = work_->requests;
    while (completed_ < requests.size() && team_.test(requests[completed_])) ++completed_;
  }

  void wait() override {
    while (completed_ < work_->requests.size()) {
      // Data moves only while it is polled, and the other ranks are known to be at it.
      poll_until([&] { return team_.test(work_->requests[completed_]); }, std::chrono::milliseconds(100));
      ++completed_;
    }
    work_->requests.clear();
    work_->arrays.clear();
    completed_ = 0;
  }

  void close() override {
    wait();
    team_.close();
  }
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

  void start_tails() {
    Work& work = *work_;
    constexpr std::size_t in_head = sizeof(Head::start);
    work.offsets.clear();
    std::uint64_t total = 0;
    for (const Head& head : work.heads) {
      const std::uint64_t count = head.length - std::min<std::uint64_t>(head.length, in_head);
      if (count > INT_MAX - total)
        fail<JobError>("all_gather: MPI takes 2 GiB from all ranks together; send it in parts");
      work.offsets.push_back(static_cast<int>(total));
      work.counts.push_back(static_cast<int>(count));
      total += count;
    }
    work.tails.resize(total);
    if (total == 0) return;
    mpi::check(MPI_Iallgatherv(work.own.data() + std::min(work.own.size(), in_head),
                               work.counts[static_cast<std::size_t>(rank())], MPI_BYTE, work.tails.data(),
                               work.counts.data(), work.offsets.data(), MPI_BYTE, team_.comm(), &work.gather),
               "MPI_Iallgatherv");
  }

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
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
