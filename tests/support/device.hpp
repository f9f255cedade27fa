// The device that device-generic tests run on: `Cuda` if SAMPAN_TEST_CUDA is defined, and otherwise `Cpu`.
#pragma once

#if defined(SAMPAN_TEST_CUDA)
#include <sampan/cuda.hpp>

#include "support/own_kernels.hpp"
#else
#include <sampan/core/device.hpp>
#endif

namespace sampan::test {

#if defined(SAMPAN_TEST_CUDA)
using Device = Cuda;
#else
using Device = Cpu;
#endif

}  // namespace sampan::test
