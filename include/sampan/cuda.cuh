// Sampan with NVIDIA GPUs: write `Cuda` where a program says `Cpu`. A file that includes this is compiled by nvcc.
#pragma once

#include <sampan/engine/cuda.cuh>
#include <sampan/optim/captured_step.cuh>
#include <sampan/sampan.hpp>
