// Why a GPU cannot be used, and what to do about it. It needs no CUDA header.
#pragma once

#include <cstdint>
#include <sampan/core/error.hpp>
#include <string>

namespace sampan::gpu {

/// Why a GPU cannot be used.
enum class Problem : std::uint8_t {
  none,
  no_gpu,
  no_driver,
  driver_too_old,
  library_not_found,
  wrong_architecture,
  other
};

/// Whether a GPU can be used. If not, `message` gives the cause and the remedy.
struct Diagnosis {
  Problem problem = Problem::none;
  std::string message;

  explicit operator bool() const { return problem == Problem::none; }
};

}  // namespace sampan::gpu

namespace sampan::detail::nvidia {

/// CUDA counts versions as 1000 major + 10 minor.
inline std::string cuda_version_text(int version) { return text(version / 1000, ".", version % 1000 / 10); }

inline gpu::Diagnosis no_driver() {
  return {
      gpu::Problem::no_driver,
      "no NVIDIA driver was found (libcuda.so.1). In a container, start it with access to the GPU (docker run --gpus "
      "all, which needs the NVIDIA Container Toolkit on the host); elsewhere, if the machine has an NVIDIA GPU, "
      "install the driver and check it with nvidia-smi"};
}

inline gpu::Diagnosis no_gpu() {
  return {gpu::Problem::no_gpu,
          "the NVIDIA driver is there, but it offers no GPU. Check that nvidia-smi lists one, and that neither "
          "CUDA_VISIBLE_DEVICES nor the container's --gpus hides it"};
}

inline gpu::Diagnosis no_such_gpu(int ordinal, int count) {
  return {gpu::Problem::no_gpu, text("there is no GPU ", ordinal, ": the ordinals run from 0 to ", count - 1)};
}

inline gpu::Diagnosis driver_too_old(int driver, int runtime) {
  return {gpu::Problem::driver_too_old,
          text("the NVIDIA driver is too old: it supports CUDA ", cuda_version_text(driver),
               ", and this program was built with CUDA ", cuda_version_text(runtime),
               ". Update the driver (on the host, for a container), or build with an older toolkit")};
}

inline gpu::Diagnosis library_not_found(const std::string& library) {
  return {gpu::Problem::library_not_found,
          text("the library ", library,
               " was not found. Install it, or add its folder to LD_LIBRARY_PATH; NVIDIA's pip "
               "packages keep theirs under site-packages/nvidia/*/lib")};
}

inline gpu::Diagnosis wrong_architecture(int major, int minor) {
  return {gpu::Problem::wrong_architecture,
          text("this program was built for another architecture than the GPU's (compute capability ", major, ".", minor,
               "). Build it again with -DCMAKE_CUDA_ARCHITECTURES=", major, minor)};
}

}  // namespace sampan::detail::nvidia
