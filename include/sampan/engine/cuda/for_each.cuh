// Kernels whose threads share nothing. An ordinary compiler can also build them, for the tests' model of a GPU.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <sampan/core/array.hpp>
#include <sampan/engine/cuda/device.hpp>

#if defined(__CUDACC__)
/// Marks the call operator of a kernel's body. From there, unlike from a SAMPAN_HD function, calling host-only code
/// is always an error.
#define SAMPAN_DEVICE __device__
#else
#include <functional>
#define SAMPAN_DEVICE
#endif

// Marks a kernel's argument. Without it, an index that is not a constant makes each thread copy all of the argument.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define SAMPAN_READ_IN_PLACE __grid_constant__
#else
#define SAMPAN_READ_IN_PLACE
#endif

// For a loop over an array that must stay in registers, and for one that copies would only make longer.
#if defined(__CUDA_ARCH__)
#define SAMPAN_DEVICE_UNROLL _Pragma("unroll")
#define SAMPAN_DEVICE_NO_UNROLL _Pragma("unroll 1")
#else
#define SAMPAN_DEVICE_UNROLL
#define SAMPAN_DEVICE_NO_UNROLL
#endif

namespace sampan::detail::nvidia {

/// A block of so many fits whatever registers it uses. So kernels need no launch bounds, under which ptxas spills.
inline constexpr int block_threads = 256;

#if defined(__CUDACC__)

/// Every kernel begins with this. From compute capability 9.0 on, it starts while the kernel before it still runs, and
/// waits here for that one's results; that hides the time of a launch.
__device__ inline void await_earlier_kernels() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// Whether the current GPU's code for the kernel has that wait. Code for an older GPU can run on a newer one.
template <auto Kernel>
bool can_start_early() {
  static std::array<std::atomic<int>, most_gpus> versions{};
  int ordinal = 0;
  check(cudaGetDevice(&ordinal), "cudaGetDevice");
  std::atomic<int>& version = versions[static_cast<std::size_t>(ordinal)];
  if (version.load() == 0) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, Kernel), "cudaFuncGetAttributes");
    version.store(attributes.ptxVersion);
  }
  return version.load() >= 90;
}

template <auto Kernel, class... Arguments>
void enqueue(cudaStream_t stream, Index blocks, const Arguments&... arguments) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(blocks)), dim3(block_threads), 0, stream, &early,
                                  can_start_early<Kernel>() ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, Kernel, arguments...), "launching a kernel");
}

template <class Unused>
__global__ void empty_kernel() {}

template <class Body>
__global__ void run_indices(SAMPAN_READ_IN_PLACE const Body body, Index count) {
  await_earlier_kernels();
  const Index at = Index{blockIdx.x} * block_threads + threadIdx.x;
  if (at < count) body(at);
}

template <class Body>
void enqueue_indices(cudaStream_t stream, Index count, const Body& body) {
  enqueue<run_indices<Body>>(stream, divide_up(count, block_threads), body, count);
}

#else

template <class Unused>
void empty_kernel() {}

/// Without nvcc there is no GPU to run on. The tests define this, as part of their model of the CUDA runtime.
void enqueue_indices_on_host(cudaStream_t stream, Index count, std::function<void(const Index*, const Index*)> run);

template <class Body>
void enqueue_indices(cudaStream_t stream, Index count, const Body& body) {
  enqueue_indices_on_host(stream, count, [body](const Index* first, const Index* last) {
    for (; first != last; ++first) body(*first);
  });
}

#endif

template <class Unused>
const void* probe_kernel() {
  return reinterpret_cast<const void*>(&empty_kernel<Unused>);
}

/// Queues `body(i)` for each i in [0, count), in any order and side by side. `body` is a struct of values and device
/// pointers with a `SAMPAN_DEVICE void operator()(Index) const`.
template <class Body>
void for_each_index(Cuda device, Index count, const Body& body) {
  if (count == 0) return;
  Gpu& gpu = device.memory();
  const Gpu::Turn turn(gpu);
  enqueue_indices(gpu.stream(), count, body);
  check(cudaGetLastError(), "launching a kernel");
}

}  // namespace sampan::detail::nvidia
