// The device that device-generic tests run on: `Cuda` if SAMPAN_TEST_CUDA is defined, and otherwise `Cpu`.
#pragma once

#if defined(SAMPAN_TEST_CUDA)
#include <sampan/cuda.cuh>

#include "support/obstacle.hpp"
#else
#include <sampan/core/device.hpp>
#endif

namespace sampan::test {

#if defined(SAMPAN_TEST_CUDA)
using Device = Cuda;

inline std::string why_no_gpu() { return gpu::diagnose().message; }
inline const bool needs_gpu = (find_obstacle = why_no_gpu, true);
#else
using Device = Cpu;
#endif

}  // namespace sampan::test
