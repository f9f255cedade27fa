// The optimizer's passes, for any list of built-in policies.
#include <sampan/engine/cuda/update.cuh>
#include <sampan/optim/runtime_program.hpp>

#include "instantiate.cuh"

namespace sampan::detail {

// A list takes sums at most three times: for ClipByNorm, for ClipByGlobalNorm, and for its rule.
#define SAMPAN_PASSES(T)                             \
  SAMPAN_GPU_PROBLEM(Measure<T, RuntimeProgram, 0>); \
  SAMPAN_GPU_PROBLEM(Measure<T, RuntimeProgram, 1>); \
  SAMPAN_GPU_PROBLEM(Measure<T, RuntimeProgram, 2>); \
  SAMPAN_GPU_PROBLEM(CheckGradients<T>);             \
  SAMPAN_GPU_PROBLEM(Update<T, RuntimeProgram>)
SAMPAN_EACH_REAL(SAMPAN_PASSES);
SAMPAN_GPU_PROBLEM(MarkNonFinite<double>);

}  // namespace sampan::detail
