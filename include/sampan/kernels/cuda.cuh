// The GPU back end: an overload of `launch` for every problem.
#pragma once

#include <sampan/kernels/cuda/batch_norm.cuh>
#include <sampan/kernels/cuda/convolution.cuh>
#include <sampan/kernels/cuda/cross_entropy.cuh>
#include <sampan/kernels/cuda/detection.cuh>
#include <sampan/kernels/cuda/gemm.cuh>
#include <sampan/kernels/cuda/indexing.cuh>
#include <sampan/kernels/cuda/layer_norm.cuh>
#include <sampan/kernels/cuda/map.cuh>
#include <sampan/kernels/cuda/noise.cuh>
#include <sampan/kernels/cuda/pooling.cuh>
#include <sampan/kernels/cuda/random.cuh>
#include <sampan/kernels/cuda/reduce.cuh>
#include <sampan/kernels/cuda/row_wise.cuh>
#include <sampan/kernels/cuda/softmax.cuh>
#include <sampan/kernels/cuda/top_k.cuh>
#include <sampan/kernels/cuda/update.cuh>
