// Asks the NVIDIA driver what it offers, in a program that links nothing of CUDA's.
#pragma once

#include <dlfcn.h>

#include <sampan/engine/cuda/availability.hpp>

namespace sampan::gpu {

/// What find_driver has found.
struct Driver {
  int version = 0;  ///< of the newest CUDA that it supports, as 1000 major + 10 minor; zero without a driver
  int gpus = 0;
  Diagnosis diagnosis;
};

/// Loads libcuda.so.1 if it is there, and starts it. Before glibc 2.34, link with `-ldl`.
inline Driver find_driver() {
  namespace nvidia = detail::nvidia;
  // CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE of cuda.h
  constexpr int stub_library = 34;
  constexpr int no_device = 100;

  // Never closed: the driver may have started threads.
  void* const library = ::dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) return {.diagnosis = nvidia::no_driver()};
  const auto call = [&]<class Argument>(const char* name, Argument argument) {
    const auto function = reinterpret_cast<int (*)(Argument)>(::dlsym(library, name));
    return function != nullptr ? function(argument) : stub_library;
  };

  Driver driver;
  int status = call("cuDriverGetVersion", &driver.version);
  if (status == 0) status = call("cuInit", 0U);
  if (status == 0) status = call("cuDeviceGetCount", &driver.gpus);
  if (status == stub_library) return {.diagnosis = nvidia::no_driver()};
  if (status != 0 && status != no_device) {
    driver.diagnosis = {Problem::other,
                        "the NVIDIA driver did not start (error " + std::to_string(status) +
                            "). Check that nvidia-smi works; after a driver update, restart the machine"};
  } else if (driver.gpus == 0) {
    driver.diagnosis = nvidia::no_gpu();
  }
  return driver;
}

}  // namespace sampan::gpu
