// <sampan/cuda.hpp> with the kernels' sources, for a file that nvcc compiles. It needs nothing built, and makes kernels
// of your own functors and optimizer policies too.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/cuda.hpp>
#include <sampan/engine/cuda.cuh>

#include <sampan/core/end_header.inc>
