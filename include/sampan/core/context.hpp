// The settings of the CPU kernels that users can change.
#pragma once

#include <atomic>
#include <sampan/core/cpu_info.hpp>
#include <sampan/core/global_state.hpp>

namespace sampan {

/// How many threads CPU kernels use, the caller's included. At first, the cores that the process may use.
inline int num_threads() { return detail::context().pool.threads(); }

/// With one, no thread is started. The count decides how sums are split, so it can change the last bits of results.
void set_num_threads(int threads);

/// The vector instructions that CPU kernels use. At first, the best that the machine has.
inline InstructionSet instruction_set() { return detail::context().instruction_set.load(std::memory_order_relaxed); }

/// Call it while no other thread is computing.
void set_instruction_set(InstructionSet set);

}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/context.ipp>
#endif
