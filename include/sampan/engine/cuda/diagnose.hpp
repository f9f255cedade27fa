// Finds out whether a GPU can be used.
#pragma once

#include <sampan/engine/cuda/availability.hpp>
#include <sampan/engine/cuda/status.hpp>

namespace sampan {
namespace detail::nvidia {

/// The address of a kernel that is only looked up: if the driver can load it, it can load the program's others.
/// for_each.cuh defines this, and sampan::cuda holds it for the files that nvcc does not compile.
template <class = void>
const void* probe_kernel();

inline gpu::Diagnosis unexpected(const char* call, cudaError_t status) {
  forget_last_error();
  return {gpu::Problem::other, text(call, " failed with ", cudaGetErrorName(status), " (", cudaGetErrorString(status),
                                    "). Check that nvidia-smi works; after a driver update, restart the machine")};
}

/// Sets `count` if the driver works.
inline gpu::Diagnosis diagnose_driver(int& count) {
  int driver = 0;
  const cudaError_t version_status = cudaDriverGetVersion(&driver);
  tolerate(version_status);
  // Without any driver the runtime says that it is too old; only the version tells the two apart.
  if (version_status == cudaErrorStubLibrary || (version_status == cudaSuccess && driver == 0)) return no_driver();
  if (version_status != cudaSuccess) return unexpected("cudaDriverGetVersion", version_status);
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count > 0 ? gpu::Diagnosis{} : no_gpu();
  count = 0;
  forget_last_error();
  if (status == cudaErrorStubLibrary) return no_driver();
  if (status == cudaErrorNoDevice) return no_gpu();
  if (status == cudaErrorInsufficientDriver) return driver_too_old(driver, CUDART_VERSION);
  return unexpected("cudaGetDeviceCount", status);
}

inline gpu::Diagnosis diagnose_kernels(int ordinal) {
  const CurrentGpu current(ordinal);
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, probe_kernel());
  if (status == cudaSuccess) return {};
  forget_last_error();
  if (status == cudaErrorUnsupportedPtxVersion) {
    int driver = 0;
    check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
    return driver_too_old(driver, CUDART_VERSION);
  }
  if (status != cudaErrorNoKernelImageForDevice && status != cudaErrorInvalidDeviceFunction) {
    return unexpected("cudaFuncGetAttributes", status);
  }
  int major = 0;
  int minor = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal), "cudaDeviceGetAttribute");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, ordinal), "cudaDeviceGetAttribute");
  return wrong_architecture(major, minor);
}

}  // namespace detail::nvidia

namespace gpu {

/// How many GPUs the driver offers; zero if there is no working driver.
inline int count() {
  int found = 0;
  detail::nvidia::diagnose_driver(found);
  return found;
}

/// Whether this program can run on a GPU. It does not throw.
inline Diagnosis diagnose(int ordinal = 0) {
  int found = 0;
  if (Diagnosis driver = detail::nvidia::diagnose_driver(found); !driver) return driver;
  if (ordinal < 0 || ordinal >= found) return detail::nvidia::no_such_gpu(ordinal, found);
  try {
    return detail::nvidia::diagnose_kernels(ordinal);
  } catch (const Error& error) {
    return {Problem::other, error.what()};
  }
}

}  // namespace gpu
}  // namespace sampan
