// <sampan/dist/nccl.hpp> with the kernels' sources, for a file that nvcc compiles.
#pragma once

#include <sampan/dist/nccl.hpp>
#include <sampan/engine/cuda.cuh>
