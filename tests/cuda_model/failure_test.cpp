#include <cstddef>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "cuda_model/runtime.hpp"
#include "support/catch.hpp"
#include "support/gpu_models.hpp"

namespace sampan::test {
namespace {

void check_diagnosis(const cuda_model::Machine& machine, gpu::Problem problem, const std::string& remedy) {
  const cuda_model::MachineScope scope;
  cuda_model::machine() = machine;
  const gpu::Diagnosis found = gpu::diagnose();
  CHECK(found.problem == problem);
  CHECK_THAT(found.message, ContainsSubstring(remedy));
  CHECK(cudaPeekAtLastError() == cudaSuccess);
}

/// Leaves GPU 0 room for `bytes` more, once its cache is empty.
void leave_room_for(std::size_t bytes) {
  release_cached_memory<Cuda>();
  cuda_model::machine().memory_bytes = cuda_model::allocated_bytes(0) + bytes;
}

}  // namespace

TEST_CASE("each reason why a GPU cannot be used has its own diagnosis") {
  using gpu::Problem;
  CHECK(gpu::diagnose().problem == Problem::none);
  check_diagnosis({.driver_version = 0}, Problem::no_driver, "--gpus all");
  check_diagnosis({.failures = {{"cudaDriverGetVersion", cudaErrorStubLibrary}}}, Problem::no_driver, "libcuda.so.1");
  check_diagnosis({.failures = {{"cudaGetDeviceCount", cudaErrorStubLibrary}}}, Problem::no_driver, "libcuda.so.1");
  check_diagnosis({.device_count = 0}, Problem::no_gpu, "CUDA_VISIBLE_DEVICES");
  check_diagnosis({.driver_version = 11040}, Problem::driver_too_old, "supports CUDA 11.4");
  check_diagnosis({.failures = {{"cudaFuncGetAttributes", cudaErrorUnsupportedPtxVersion}}}, Problem::driver_too_old,
                  "Update the driver");
  check_diagnosis({.compute_capability = 75, .failures = {{"cudaFuncGetAttributes", cudaErrorNoKernelImageForDevice}}},
                  Problem::wrong_architecture, "-DCMAKE_CUDA_ARCHITECTURES=75");
  check_diagnosis({.failures = {{"cudaGetDeviceCount", cudaErrorSystemDriverMismatch}}}, Problem::other,
                  "cudaErrorSystemDriverMismatch");
  cuda_model::leave_primary_context();
  check_diagnosis({.failures = {{"cudaSetDevice", cudaErrorDevicesUnavailable}}}, Problem::other, "cudaSetDevice");
}

TEST_CASE("using GPU 1 makes no context on GPU 0, and gives a thread back a GPU that has one") {
  const auto current_after_work = [] {
    int current = -1;
    std::thread([&] {
      gpu::synchronize(Cuda{1});
      detail::nvidia::tolerate(cudaGetDevice(&current));
    }).join();
    return current;
  };
  cuda_model::forget_context(0);
  CHECK(current_after_work() == 1);
  CHECK_FALSE(cuda_model::context_exists(0));

  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  CHECK(current_after_work() == 0);
}

TEST_CASE("a failed call of the runtime throws with its name, and does not spoil the next") {
  const cuda_model::MachineScope scope;
  const auto work = [] {
    release_cached_memory<Cuda>();
    return (GpuVector(std::vector<float>(20000, 1)) + GpuVector::zeros({20000})).at(19999);
  };
  work();
  for (const std::string call : {"cudaSetDevice", "cudaMalloc", "cudaMemcpyAsync", "cudaMemsetAsync", "cudaEventQuery",
                                 "cudaEventRecord", "cudaStreamWaitEvent", "cudaStreamSynchronize"}) {
    cuda_model::leave_primary_context();
    cuda_model::machine().failures[call] = cudaErrorInvalidValue;
    CHECK_THROWS_WITH(work(), ContainsSubstring(call + " failed with cudaErrorInvalidValue"));
    CHECK(work() == 1);
  }
  cuda_model::machine().failures["cudaLaunchKernel"] = cudaErrorLaunchOutOfResources;
  CHECK_THROWS_WITH(work(), ContainsSubstring("launching a kernel failed with cudaErrorLaunchOutOfResources"));
  CHECK(work() == 1);
}

TEST_CASE("a graph that the runtime refuses leaves no memory reserved") {
  const cuda_model::MachineScope scope;
  const GpuVector x{3};
  gpu::CapturedStep step{[](const GpuVector& input) { return input * input + GpuVector{1}; }};
  step(x);
  step(x);
  const std::size_t before = memory_usage<Cuda>().in_use;
  for (const std::string call : {"cudaStreamBeginCapture", "cudaGraphInstantiateWithFlags", "cudaGraphLaunch"}) {
    cuda_model::machine().failures[call] = cudaErrorInvalidValue;
    CHECK_THROWS_WITH(step(x), ContainsSubstring(call));
    CHECK(memory_usage<Cuda>().in_use == before);
  }
  CHECK(step(x).item() == 10);
  CHECK(step.captured());
}

TEST_CASE("a full GPU gives up its cache before it refuses, and takes large uploads without a landing buffer") {
  const cuda_model::MachineScope scope;
  constexpr Index mebibyte = Index{1} << 18;  // in floats
  leave_room_for(std::size_t{3} << 20);
  GpuVector::zeros({2 * mebibyte});
  const GpuVector held = GpuVector::zeros({3 * mebibyte});
  CHECK_THROWS_WITH(GpuVector::zeros({mebibyte}), ContainsSubstring("; 0 of the GPU's"));

  leave_room_for(std::size_t{3} << 20);
  std::vector<GpuVector> sent;
  sent.reserve(25);
  for (int i = 0; i < 25; ++i) sent.emplace_back(std::vector<float>(20000, static_cast<float>(i)));
  for (int i = 0; i < 25; ++i) CHECK(sent[static_cast<std::size_t>(i)].at(19999) == static_cast<float>(i));
}

}  // namespace sampan::test
