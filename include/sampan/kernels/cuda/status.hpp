// Turns the CUDA runtime's status codes into exceptions.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <sampan/core/error.hpp>

// Not `cuda`, which would hide the toolkit's own namespace.
namespace sampan::detail::nvidia {

/// The runtime also keeps a failure for whoever asks next, and Thrust would take it for its own.
inline void forget_last_error() { static_cast<void>(cudaGetLastError()); }

[[noreturn]] SAMPAN_NOINLINE inline void report(cudaError_t status, const char* call) {
  forget_last_error();
  if (status == cudaErrorMemoryAllocation) fail<OutOfMemory>(call, ": the GPU is out of memory; try a smaller batch");
  fail<DeviceError>(call, " failed with ", cudaGetErrorName(status), " (", cudaGetErrorString(status),
                    "). The cause can be an earlier kernel; run sampan_doctor to check the installation");
}

inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) report(status, call);
}

/// For destructors and clean-ups, which cannot throw. A failure that matters is sticky: the next check sees it.
inline void tolerate(cudaError_t status) noexcept {
  if (status != cudaSuccess) forget_last_error();
}

/// On the current GPU. Null if that has no room.
inline void* try_device_memory(std::size_t bytes) {
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, bytes);
  if (status == cudaErrorMemoryAllocation) {
    forget_last_error();
    return nullptr;
  }
  check(status, "cudaMalloc");
  return block;
}

/// Makes a GPU the runtime's current one, and puts the application's choice back afterwards.
class [[nodiscard]] CurrentGpu {
 public:
  explicit CurrentGpu(int ordinal) : ordinal_(ordinal) {
    check(cudaGetDevice(&previous_), "cudaGetDevice");
    // Even if it is the same: on a new thread, this is what binds the context that cuBLAS and cuDNN look for.
    check(cudaSetDevice(ordinal), "cudaSetDevice");
  }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu() {
    if (previous_ != ordinal_) tolerate(cudaSetDevice(previous_));
  }

 private:
  int ordinal_;
  int previous_ = 0;
};

}  // namespace sampan::detail::nvidia
