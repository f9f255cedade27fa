// The collectives of a job, on NCCL.
#pragma once

#include <nccl.h>

#include <cstring>
#include <memory>
#include <mutex>
#include <sampan/dist/collective/communicator.hpp>
#include <sampan/dist/collective/options.hpp>
#include <sampan/dist/collective/socket_team.hpp>
#include <sampan/dist/collective/waiting.hpp>
#include <sampan/engine/cuda.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Collectives run on a stream of their own, behind an event on Sampan's. Only the host waits for them, by polling, so
/// no other work is ever queued behind a rank that has died.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const dist::Ranks& ranks, Cuda device, const dist::CollectiveOptions& options)
      : gpu_(device.memory()),
        deadline_(checked_job_deadline(options.deadline)),
        team_(ranks, options, [this] { abort(); }) {
    try {
      connect();
    } catch (...) {
      release();
      throw;
    }
  }
  ~NcclCommunicator() override { release(); }

  Index rank() const override { return team_.rank(); }
  Index size() const override { return team_.size(); }

  void start_gather(std::string bytes) override { team_.start_gather(std::move(bytes)); }
  bool has_gathered() override { return team_.has_gathered(); }
  std::vector<std::string> gathered() override { return team_.gathered(); }

  Memory& memory() const override { return gpu_; }
  CollectiveKernels kernels(DType dtype) const override {
    return dtype == DType::f64 ? collective_kernels<double, Cuda>() : collective_kernels<float, Cuda>();
  }

  void start_sum(const Array& array) override {
    start("ncclAllReduce", array, [&] {
      return ncclAllReduce(array.address(), array.address(), static_cast<std::size_t>(array.size()),
                           array.dtype() == DType::f64 ? ncclFloat64 : ncclFloat32, ncclSum, comm_, stream_);
    });
  }

  void start_broadcast(const Array& array, Index root) override {
    start("ncclBroadcast", array, [&] {
      return ncclBroadcast(array.address(), array.address(), array.bytes(), ncclUint8, static_cast<int>(root), comm_,
                           stream_);
    });
  }

  void progress() override { team_.require_alive(); }

  void wait() override {
    if (in_use_.empty()) return;
    const nvidia::CurrentGpu current(gpu_.ordinal());
    nvidia::check(cudaEventRecord(done_, stream_), "cudaEventRecord");
    // The ranks have agreed on these collectives, so only a broken link can keep them from ending.
    await("a collective", deadline_, [&] {
      const cudaError_t status = cudaEventQuery(done_);
      if (status != cudaErrorNotReady) nvidia::check(status, "cudaEventQuery");
      nvidia::forget_last_error();
      return status == cudaSuccess;
    });
    in_use_.clear();
  }

  void close() override {
    wait();
    const nvidia::CurrentGpu current(gpu_.ordinal());
    call("ncclCommFinalize", [&] { return ncclCommFinalize(comm_); });
    team_.close();
    if (comm_ != nullptr) check(ncclCommDestroy(std::exchange(comm_, nullptr)), "ncclCommDestroy");
  }

  void abandon() noexcept override {
    abort();
    team_.abandon();
  }

 private:
  static void check(ncclResult_t status, const char* name) {
    if (status == ncclSuccess || status == ncclInProgress) return;
    fail<JobError>(name, " failed in NCCL: ", ncclGetErrorString(status),
                   "; each rank needs a GPU of its own, and NCCL_DEBUG=WARN shows more");
  }

  void connect() {
    const nvidia::CurrentGpu current(gpu_.ordinal());
    nvidia::check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    for (cudaEvent_t* event : {&ready_, &done_}) {
      nvidia::check(cudaEventCreateWithFlags(event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
    }
    ncclUniqueId id{};
    if (rank() == 0) check(ncclGetUniqueId(&id), "ncclGetUniqueId");
    team_.start_gather({reinterpret_cast<const char*>(&id), sizeof id});
    team_.gathered().front().copy(reinterpret_cast<char*>(&id), sizeof id);

    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;  // so that no call waits for another rank, and `abort` can always get its turn
    {
      const std::lock_guard lock(mutex_);
      check(ncclCommInitRankConfig(&comm_, static_cast<int>(size()), id, static_cast<int>(rank()), &config),
            "ncclCommInitRankConfig");
    }
    // Finding the machine's topology can take a while, which is no rank's fault.
    await("ncclCommInitRankConfig", std::max<std::chrono::milliseconds>(deadline_, std::chrono::minutes(2)),
          [] { return true; });
  }

  /// Runs `body` on a communicator that cannot be aborted meanwhile.
  template <class Body>
  void with_comm(const char* name, const Body& body) {
    team_.require_alive();
    const std::lock_guard lock(mutex_);
    if (comm_ != nullptr) return check(body(), name);
    team_.require_alive();
    fail<JobError>(name, ": the job has been ended");
  }

  /// `is_done` is asked first: an aborted collective also ends, and must not pass for a complete one.
  template <class IsDone>
  void await(const char* name, std::chrono::milliseconds patience, const IsDone& is_done) {
    const WaitClock::time_point end = WaitClock::now() + patience;
    poll_until([&] {
      const bool done = is_done();
      ncclResult_t state = ncclSuccess;
      with_comm(name, [&] { return ncclCommGetAsyncError(comm_, &state); });
      check(state, name);
      if (done && state == ncclSuccess) return true;
      if (WaitClock::now() < end) return false;
      fail<JobError>(name, " has not ended in ", patience.count(),
                     " ms; a rank has stalled or the GPUs cannot reach each other, and NCCL_DEBUG=WARN shows more");
    });
  }

  /// Nothing may follow a call, on its stream either, until NCCL has finished queueing it.
  template <class Body>
  void call(const char* name, const Body& body) {
    with_comm(name, body);
    await(name, deadline_, [] { return true; });
  }

  template <class Body>
  void start(const char* name, const Array& array, const Body& body) {
    if (array.size() == 0) return;
    const nvidia::Gpu::Turn turn(gpu_);
    in_use_.push_back(array);
    nvidia::check(cudaEventRecord(ready_, gpu_.stream()), "cudaEventRecord");
    nvidia::check(cudaStreamWaitEvent(stream_, ready_, 0), "cudaStreamWaitEvent");
    call(name, body);
  }

  /// Also from the team's thread: this one may be stuck in a call such as cudaFree, which waits for NCCL's
  /// kernels.
  void abort() noexcept {
    const std::lock_guard lock(mutex_);
    if (comm_ != nullptr) ncclCommAbort(std::exchange(comm_, nullptr));
  }

  void release() noexcept {
    NcclCommunicator::abandon();
    for (cudaEvent_t event : {ready_, done_}) {
      if (event != nullptr) nvidia::tolerate(cudaEventDestroy(event));
    }
    if (stream_ != nullptr) nvidia::tolerate(cudaStreamDestroy(stream_));
  }

  nvidia::Gpu& gpu_;
  std::chrono::milliseconds deadline_;
  cudaStream_t stream_ = nullptr;
  cudaEvent_t ready_ = nullptr;
  cudaEvent_t done_ = nullptr;
  std::vector<Array> in_use_;  ///< the pool knows only Sampan's stream, and would hand them out again
  std::mutex mutex_;           ///< guards `comm_`
  ncclComm_t comm_ = nullptr;
  SocketTeam team_;  ///< last, since its thread uses the rest
};

}  // namespace sampan::detail
