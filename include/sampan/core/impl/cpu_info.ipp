// The bodies of core/cpu_info.hpp.
#pragma once

#include <sampan/core/cpu_info.hpp>

namespace sampan {

SAMPAN_BODY bool is_supported(InstructionSet set) {
#if defined(__x86_64__)
  __builtin_cpu_init();  // we may be called from a static initialiser that runs before the compiler's own
  // Clang 16's test does not know F16C, which is bit 29 of ECX in the processor's leaf 1.
  unsigned leaf = 1;
  unsigned features = 0;
  asm("cpuid" : "+a"(leaf), "+c"(features) : : "ebx", "edx");
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (features >> 29 & 1U) != 0;
  if (set == InstructionSet::avx2) return avx2;
  if (set == InstructionSet::avx512) {
    return avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  }
  return set == InstructionSet::baseline;
#elif defined(__aarch64__)
  return set == InstructionSet::neon;
#else
  return set == InstructionSet::baseline;
#endif
}

}  // namespace sampan
