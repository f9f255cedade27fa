// Runs Thrust algorithms on a GPU's stream. Kernels whose threads share nothing go through here, so an ordinary
// compiler can also run them, on Thrust's host system.
#pragma once

// At -O2, GCC 12 takes an empty member in CUB's scan, which these include, for an uninitialised one.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/system_error.h>
#pragma GCC diagnostic pop

#include <cstddef>
#include <sampan/core/array.hpp>
#include <sampan/engine/cuda/device.hpp>

#if defined(__CUDACC__)
#include <thrust/system/cuda/execution_policy.h>
/// Marks the call operator of a kernel's body. From there, unlike from a SAMPAN_HD function, calling host-only code
/// is always an error.
#define SAMPAN_DEVICE __device__
#else
#include <functional>
#define SAMPAN_DEVICE
#endif

namespace sampan::detail::nvidia {

#if defined(__CUDACC__)

template <class Unused>
__global__ void empty_kernel() {}

/// Gives Thrust its temporary memory from the pool; its own cudaMalloc and cudaFree would wait for the GPU.
struct PoolAllocator {
  using value_type = char;  // NOLINT(readability-identifier-naming)
  Gpu* gpu;

  char* allocate(std::ptrdiff_t bytes) const {
    return static_cast<char*>(gpu->allocate(static_cast<std::size_t>(bytes)));
  }
  void deallocate(char* block, std::size_t bytes) const noexcept { gpu->release(block, bytes); }
};

/// Queues `work(policy)`, which calls Thrust algorithms that return nothing to the host: those that do (reduce,
/// unique, reduce_by_key) wait for the GPU. It captures by value.
template <class Work>
void with_thrust(Cuda device, const Work& work) {
  Gpu& gpu = device.memory();
  const Gpu::Turn turn(gpu);
  PoolAllocator allocator{&gpu};
  try {
    work(thrust::cuda::par_nosync(allocator).on(gpu.stream()));
  } catch (const thrust::system_error& error) {
    report(static_cast<cudaError_t>(error.code().value()), "a Thrust algorithm");
  }
  check(cudaGetLastError(), "launching a kernel");
}

#else

template <class Unused>
void empty_kernel() {}

/// Without nvcc there is no GPU to run on. The tests define this, as part of their model of the CUDA runtime.
void enqueue_on_host(cudaStream_t stream, std::function<void()> kernel);

template <class Work>
void with_thrust(Cuda device, const Work& work) {
  static_assert(THRUST_DEVICE_SYSTEM != THRUST_DEVICE_SYSTEM_CUDA,
                "a file that includes <sampan/cuda.cuh> must be compiled by nvcc; others include <sampan/cuda.hpp>");
  Gpu& gpu = device.memory();
  const Gpu::Turn turn(gpu);
  enqueue_on_host(gpu.stream(), [work] { work(thrust::device); });
  check(cudaGetLastError(), "launching a kernel");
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
  with_thrust(device, [count, body](const auto& policy) {
    thrust::for_each_n(policy, thrust::counting_iterator<Index>(0), count, body);
  });
}

}  // namespace sampan::detail::nvidia
