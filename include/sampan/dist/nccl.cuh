// <sampan/dist/nccl.hpp> with the kernels' sources, for a file that nvcc compiles.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/dist/nccl.hpp>
#include <sampan/engine/cuda.cuh>

#include <sampan/core/end_header.inc>
