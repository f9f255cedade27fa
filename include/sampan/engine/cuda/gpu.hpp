// What Sampan keeps for one GPU: its stream, its memory, and the state that its kernels share.
#pragma once

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <sampan/core/memory.hpp>
#include <sampan/core/random.hpp>
#include <sampan/engine/cuda/device_pool.hpp>
#include <sampan/engine/cuda/fault.hpp>
#include <sampan/engine/cuda/uploader.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::nvidia {

/// What a graph needs besides its nodes.
struct CaptureState {
  Reservation reservation;
  std::vector<void*> constants;  ///< copies of what the step uploaded
  RandomState first_random;      ///< where the random stream stood when the capture began
  bool draws = false;            ///< whether a kernel reads Gpu::replay_random
};

/// The handles and caches of NVIDIA's libraries, whose headers this one does not need.
struct SAMPAN_VISIBLE LibraryState {
  virtual ~LibraryState() = default;
};

/// Lives until the process ends. All its work is queued on one stream, under one lock.
class SAMPAN_VISIBLE Gpu final : public Memory {
 public:
  /// While one lives, this thread alone queues work on the GPU, which is the runtime's current one. They can nest.
  class [[nodiscard]] Turn {
   public:
    explicit Turn(Gpu& gpu) : lock_(gpu.mutex_), current_(gpu.ordinal_) {
      if (thread_context().replayables != nullptr && gpu.capture_ == nullptr) {
        fail<DeviceError>(gpu.name(), ": a captured step must stay on the GPU of its first input");
      }
      // A capture cannot wait, and need not: it reuses no block that was in use when it began.
      if (gpu.has_foreign_work_.load() && gpu.capture_ == nullptr) gpu.wait_for_foreign_work();
    }

   private:
    std::lock_guard<std::recursive_mutex> lock_;
    CurrentGpu current_;
  };

  /// The GPU must be current.
  explicit Gpu(int ordinal) : ordinal_(ordinal), stream_(make_stream()), pool_(ordinal, stream_), uploader_(stream_) {
    check(cudaMalloc(reinterpret_cast<void**>(&shared_), sizeof(Shared)), "cudaMalloc");
    check(cudaMemsetAsync(shared_, 0, sizeof(Shared), stream_), "cudaMemsetAsync");
    check(cudaMallocHost(reinterpret_cast<void**>(&seen_fault_), sizeof(Fault)), "cudaMallocHost");
  }

  cudaStream_t stream() const { return stream_; }
  /// In the GPU's memory.
  Fault* fault() const { return &shared_->fault; }
  /// In the GPU's memory: where the random stream stands at the start of the replay that is running.
  RandomState* replay_random() const { return &shared_->replay_random; }

  /// Takes back the memory of a graph that is gone.
  void discard(CaptureState& capture) noexcept {
    const std::lock_guard lock(mutex_);
    pool_.cancel(capture.reservation);
    if (!capture.constants.empty()) tolerate(cudaStreamSynchronize(stream_));
    for (void* constant : capture.constants) tolerate(cudaFree(constant));
    capture.constants.clear();
  }

  /// Has the next read throw `error`, since work that it waits for was cut short; null takes that back. It needs no
  /// Turn, which a thread that is waiting for that work holds.
  void fail_next_read(std::exception_ptr error) noexcept { exchange_error(std::move(error)); }

  // These need a Turn.

  const DevicePool& pool() const { return pool_; }
  /// Null unless a step is being captured. Then nothing may wait for the GPU.
  CaptureState* capture() const { return capture_; }
  void set_capture(CaptureState* capture) {
    capture_ = capture;
    pool_.reserve_for(capture != nullptr ? &capture->reservation : nullptr);
  }
  /// During a capture: a copy on the GPU that lives as long as the graph.
  const void* keep_in_graph(const void* host, std::size_t bytes) {
    void*& constant = capture_->constants.emplace_back(nullptr);
    constant = try_device_memory(bytes);
    if (constant == nullptr) pool_.refuse(bytes);
    uploader_.upload_now(constant, host, bytes);
    return constant;
  }
  /// Made on first use as `State(*this)`. `State::slot` is 0 for cuBLAS and 1 for cuDNN.
  template <std::derived_from<LibraryState> State>
  State& library() {
    std::unique_ptr<LibraryState>& state = libraries_[State::slot];
    if (state == nullptr) state = std::make_unique<State>(*this);
    return static_cast<State&>(*state);
  }

  /// Waits for all queued work, and throws if it met bad data.
  void synchronize() {
    const Turn turn(*this);
    refuse_in_capture();
    check(cudaMemcpyAsync(seen_fault_, fault(), sizeof(Fault), cudaMemcpyDeviceToHost, stream_), "cudaMemcpyAsync");
    check(cudaStreamSynchronize(stream_), "cudaStreamSynchronize");
    if (const std::exception_ptr error = exchange_error(nullptr)) std::rethrow_exception(error);
    if (seen_fault_->raised == 0) return;
    zero(fault(), sizeof(Fault));
    seen_fault_->report();
  }

  void* allocate(std::size_t bytes) override {
    const Turn turn(*this);
    return pool_.allocate(bytes);
  }
  void release(void* block, std::size_t bytes) noexcept override {
    const std::lock_guard lock(mutex_);
    pool_.release(block, bytes);
  }

  void upload(void* block, const void* host, std::size_t bytes) override {
    if (bytes == 0) return;
    const Turn turn(*this);
    if (capture_ == nullptr) return uploader_.upload(block, host, bytes);
    // The pinned buffers hold something else by the time of a replay, so the graph gets a copy of its own.
    copy(block, keep_in_graph(host, bytes), bytes);
  }
  void download(void* host, const void* block, std::size_t bytes) override {
    const Turn turn(*this);
    refuse_in_capture();
    if (bytes > 0) check(cudaMemcpyAsync(host, block, bytes, cudaMemcpyDeviceToHost, stream_), "cudaMemcpyAsync");
    synchronize();
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0 || to == from) return;
    const Turn turn(*this);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_), "cudaMemcpyAsync");
  }
  void zero(void* block, std::size_t bytes) override {
    if (bytes == 0) return;
    const Turn turn(*this);
    check(cudaMemsetAsync(block, 0, bytes, stream_), "cudaMemsetAsync");
  }

  /// It throws nothing, so destructors can call it. A failure or bad data is left for the next read to report.
  void wait() override {
    const std::lock_guard lock(mutex_);
    if (capture_ == nullptr) static_cast<void>(cudaStreamSynchronize(stream_));
  }

  void note_foreign_work() noexcept override { has_foreign_work_.store(true); }

  MemoryUsage usage() override {
    const std::lock_guard lock(mutex_);
    return pool_.usage();
  }
  void trim() override {
    const Turn turn(*this);
    pool_.trim();
  }

  bool is_host() const override { return false; }
  int ordinal() const override { return ordinal_; }
  std::string name() const override { return text("cuda:", ordinal_); }

 private:
  struct Shared {
    Fault fault;
    RandomState replay_random;
  };

  // Non-blocking, so that the application's own use of the default stream neither waits for us nor breaks a capture.
  static cudaStream_t make_stream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    return stream;
  }

  void wait_for_foreign_work() {
    has_foreign_work_.store(false);
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  std::exception_ptr exchange_error(std::exception_ptr error) noexcept {
    const std::lock_guard lock(error_mutex_);
    return std::exchange(error_, std::move(error));
  }

  void refuse_in_capture() const {
    if (capture_ == nullptr) return;
    fail<DeviceError>(name(),
                      ": a captured step cannot read values or wait for the GPU; return the tensor from the step, and "
                      "read it afterwards");
  }

  int ordinal_;
  std::recursive_mutex mutex_;
  cudaStream_t stream_;
  DevicePool pool_;
  Uploader uploader_;
  Shared* shared_ = nullptr;
  Fault* seen_fault_ = nullptr;  ///< pinned
  CaptureState* capture_ = nullptr;
  std::atomic<bool> has_foreign_work_{false};
  std::mutex error_mutex_;
  std::exception_ptr error_;
  std::array<std::unique_ptr<LibraryState>, 2> libraries_;
};

}  // namespace sampan::detail::nvidia
