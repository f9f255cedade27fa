// The GPU kernels of the tests' own functors and policies. It is the one test source that nvcc compiles.
#include <cstdint>
#include <sampan/engine/cuda/map.cuh>
#include <sampan/engine/cuda/update.cuh>
#include <sampan/engine/functors/arithmetic.hpp>
#include <sampan/optim/runtime_program.hpp>

#include "instantiate.cuh"
#include "support/own_formulas.hpp"
#include "support/trial_program.hpp"

namespace sampan::detail {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define SAMPAN_OWN_KERNELS(C)                                           \
  SAMPAN_GPU_PROBLEM(UntypedMap<C, test::Cubed, 1>);                    \
  SAMPAN_GPU_PROBLEM(UntypedMap<C, functor::Backward<test::Cubed>, 2>); \
  SAMPAN_GPU_PROBLEM(UntypedMap<C, test::GpuMapFormula, 2>);            \
  SAMPAN_GPU_PROBLEM(Measure<C, test::TrialProgram, 0>);                \
  SAMPAN_GPU_PROBLEM(Update<C, test::TrialProgram>)
// NOLINTEND(bugprone-macro-parentheses)
SAMPAN_EACH_REAL(SAMPAN_OWN_KERNELS);

SAMPAN_GPU_PROBLEM(UntypedMap<double, test::EveryLaneFunction, 1>);
SAMPAN_GPU_PROBLEM(UntypedMap<double, functor::Backward<test::EveryLaneFunction>, 2>);

SAMPAN_GPU_PROBLEM(UntypedMap<std::int64_t, test::GpuMapFormula, 2>);
SAMPAN_GPU_PROBLEM(Map<float, test::GpuMapFormula, float, float, float>);
SAMPAN_GPU_PROBLEM(Map<float, test::GpuMapFormula, std::int8_t, std::uint8_t, bfloat16>);
SAMPAN_GPU_PROBLEM(Map<double, test::GpuMapFormula, float16, std::int64_t, double>);
SAMPAN_GPU_PROBLEM(Map<std::int64_t, test::GpuMapFormula, bfloat16, std::int32_t, std::int8_t>);

SAMPAN_GPU_PROBLEM(Update<float, Program<test::DoubleGradient, optim::Momentum, test::AddHistory>>);

/// The list of optim/battery.hpp, in the order in which it runs.
template <class Rule>
using Battery = Program<optim::ClipByValue, optim::ClipByNorm, optim::ClipByGlobalNorm, optim::L1Decay, optim::L2Decay,
                        Rule, optim::Lookahead, optim::Ema, optim::ModelAverage>;

SAMPAN_GPU_PROBLEM(Measure<double, Battery<test::Lion>, 0>);
SAMPAN_GPU_PROBLEM(Measure<double, Battery<test::Lion>, 1>);
SAMPAN_GPU_PROBLEM(Update<double, Battery<test::Lion>>);

SAMPAN_GPU_PROBLEM(Measure<double, Battery<test::Fused<optim::Lamb>>, 0>);
SAMPAN_GPU_PROBLEM(Measure<double, Battery<test::Fused<optim::Lamb>>, 1>);
SAMPAN_GPU_PROBLEM(Measure<double, Battery<test::Fused<optim::Lamb>>, 2>);
SAMPAN_GPU_PROBLEM(Update<double, Battery<test::Fused<optim::Lamb>>>);

}  // namespace sampan::detail
