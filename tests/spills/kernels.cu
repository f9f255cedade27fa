// Of each family of kernels in src/cuda/, those that need the most registers. check.py compiles them.
#include <sampan/engine/cuda/batch_norm.cuh>
#include <sampan/engine/cuda/depthwise.cuh>
#include <sampan/engine/cuda/layer_norm.cuh>
#include <sampan/engine/cuda/map.cuh>
#include <sampan/engine/cuda/softmax.cuh>
#include <sampan/engine/cuda/update.cuh>
#include <sampan/ops/activations.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/group_norm.hpp>
#include <sampan/optim/runtime_program.hpp>

#include "instantiate.cuh"

namespace sampan::detail {

SAMPAN_GPU_PROBLEM(UntypedMap<float, functor::Backward<functor::Gelu>, 2>);
SAMPAN_GPU_PROBLEM(UntypedMap<float, functor::BinaryBackward<functor::Power, true>, 3>);
SAMPAN_GPU_PROBLEM(UntypedMap<double, functor::BinaryBackward<functor::Power, false>, 3>);
SAMPAN_GPU_PROBLEM(UntypedMap<float, functor::StandardizeBackward, 5>);

SAMPAN_GPU_PROBLEM(LayerNormForward<bfloat16>);
SAMPAN_GPU_PROBLEM(LayerNormBackward<bfloat16>);
SAMPAN_GPU_PROBLEM(BatchNormForward<bfloat16>);
SAMPAN_GPU_PROBLEM(BatchNormBackward<bfloat16>);
template bool nvidia::try_depthwise(Cuda, nvidia::ConvPass, const ConvGeometry&, const nvidia::ConvOperands<float>&);
SAMPAN_GPU_PROBLEM(SoftmaxForward<bfloat16>);
SAMPAN_GPU_PROBLEM(SoftmaxBackward<bfloat16>);

SAMPAN_GPU_PROBLEM(CheckGradients<float>);
SAMPAN_GPU_PROBLEM(Measure<float, RuntimeProgram, 0>);
SAMPAN_GPU_PROBLEM(Update<float, RuntimeProgram>);

}  // namespace sampan::detail

/// Shows that the check sees a spill: it keeps 48 values where its bounds leave 32 registers.
extern "C" __global__ __launch_bounds__(1024, 2) void must_spill(volatile float* values) {
  float kept[48];
#pragma unroll
  for (int i = 0; i < 48; ++i) kept[i] = values[i];
#pragma unroll
  for (int i = 0; i < 48; ++i) values[i] = kept[47 - i];
}
