// The bodies of dist/collective/mpi_communicator.hpp.
#pragma once

#include <sampan/dist/collective/mpi_communicator.hpp>

namespace sampan::detail {

SAMPAN_BODY MpiCommunicator::~MpiCommunicator() {
  if (work_->gather != MPI_REQUEST_NULL || !work_->requests.empty()) mpi::keep_for_ever(work_);
}

SAMPAN_BODY void MpiCommunicator::start_gather(std::string bytes) {
  Work& work = *work_;
  work.own = std::move(bytes);
  work.heads.assign(static_cast<std::size_t>(size()), Head{});
  work.counts.clear();
  Head& head = work.heads[static_cast<std::size_t>(rank())];
  head.length = work.own.size();
  work.own.copy(head.start.data(), head.start.size());
  mpi::check(
      MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, work.heads.data(), sizeof(Head), MPI_BYTE, team_.comm(), &work.gather),
      "MPI_Iallgather");
}

SAMPAN_BODY bool MpiCommunicator::has_gathered() {
  if (!team_.test(work_->gather)) return false;
  if (work_->counts.empty()) start_tails();
  return team_.test(work_->gather);
}

SAMPAN_BODY std::vector<std::string> MpiCommunicator::gathered() {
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

SAMPAN_BODY CollectiveKernels MpiCommunicator::kernels(DType dtype) const {
  return dtype == DType::f64 ? collective_kernels<double, Cpu>() : collective_kernels<float, Cpu>();
}

SAMPAN_BODY void MpiCommunicator::start_sum(const Array& array) {
  const bool is_double = array.dtype() == DType::f64;
  in_pieces(array, [&](void* data, std::size_t bytes, MPI_Request* request) {
    const auto count = static_cast<int>(bytes / size_of(array.dtype()));
    mpi::check(
        MPI_Iallreduce(MPI_IN_PLACE, data, count, is_double ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, team_.comm(), request),
        "MPI_Iallreduce");
  });
}

SAMPAN_BODY void MpiCommunicator::start_broadcast(const Array& array, Index root) {
  in_pieces(array, [&](void* data, std::size_t bytes, MPI_Request* request) {
    mpi::check(MPI_Ibcast(data, static_cast<int>(bytes), MPI_BYTE, static_cast<int>(root), team_.comm(), request),
               "MPI_Ibcast");
  });
}

SAMPAN_BODY void MpiCommunicator::progress() {
  std::vector<MPI_Request>& requests = work_->requests;
  while (completed_ < requests.size() && team_.test(requests[completed_])) ++completed_;
}

SAMPAN_BODY void MpiCommunicator::wait() {
  while (completed_ < work_->requests.size()) {
    // Data moves only while it is polled, and the other ranks are known to be at it.
    poll_until([&] { return team_.test(work_->requests[completed_]); }, std::chrono::milliseconds(100));
    ++completed_;
  }
  work_->requests.clear();
  work_->arrays.clear();
  completed_ = 0;
}

SAMPAN_BODY void MpiCommunicator::close() {
  wait();
  team_.close();
}

SAMPAN_BODY void MpiCommunicator::start_tails() {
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

}  // namespace sampan::detail
