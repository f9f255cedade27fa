// Sampan with NVIDIA GPUs, for an ordinary compiler: write `Cuda` where a program says `Cpu`, and link sampan::cuda,
// which holds the kernels. Functors and optimizer policies of your own need <sampan/cuda.cuh> and nvcc instead.
#pragma once
#include <sampan/core/begin_header.inc>

#include <sampan/engine/cuda.hpp>
#include <sampan/optim/captured_step.hpp>
#include <sampan/optim/prebuilt_program.hpp>
#include <sampan/sampan.hpp>

#include <sampan/core/end_header.inc>
