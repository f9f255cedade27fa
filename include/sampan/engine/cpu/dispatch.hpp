// Compiles a kernel once for each instruction set, and picks one at run time.
#pragma once

#include <concepts>
#include <sampan/core/context.hpp>
#include <sampan/engine/cpu/isa_baseline.hpp>
#include <sampan/engine/cpu/isa_x86.hpp>
#include <sampan/engine/cpu/lanes.hpp>
#include <type_traits>

namespace sampan::detail::cpu {

/// Carries a lane type into a generic lambda.
template <class L>
struct LaneTag {};

// nvcc's device pass parses host code too, and rejects vector types wherever they meet a SAMPAN_HD function.
#if !defined(__CUDA_ARCH__)

#if defined(__x86_64__)
template <class Kernel>
SAMPAN_AVX512 SAMPAN_NOINLINE __attribute__((flatten)) void run_avx512(const Kernel& kernel) {
  kernel(LaneTag<Lanes<Avx512>>{});
}

template <class Kernel>
SAMPAN_AVX2 SAMPAN_NOINLINE __attribute__((flatten)) void run_avx2(const Kernel& kernel) {
  kernel(LaneTag<Lanes<Avx2>>{});
}
#endif

template <class Kernel>
SAMPAN_NOINLINE __attribute__((flatten)) void run_baseline(const Kernel& kernel) {
  kernel(LaneTag<Lanes<Baseline>>{});
}

#endif

/// Calls `kernel(LaneTag<L>{})` with the widest lanes for `C`: vectors for float, single values for other types.
/// Write it as `[&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA { ... }`, and mark whatever it passes lanes to as
/// SAMPAN_INLINE. All of it is inlined three times, so allocation and threads belong outside.
template <class C, class Kernel>
void with_lanes(const Kernel& kernel) {
#if !defined(__CUDA_ARCH__)
  if constexpr (std::same_as<C, float>) {
#if defined(__x86_64__)
    const InstructionSet set = instruction_set();
    if (set == InstructionSet::avx512) return run_avx512(kernel);
    if (set == InstructionSet::avx2) return run_avx2(kernel);
#endif
    run_baseline(kernel);
  } else
#endif
  {
    kernel(LaneTag<Lane<C>>{});
  }
}

/// The same with the lanes that every machine has, for results that must not depend on the instruction set.
template <class C, class Kernel>
void with_baseline_lanes(const Kernel& kernel) {
#if !defined(__CUDA_ARCH__)
  if constexpr (std::same_as<C, float>) {
    run_baseline(kernel);
  } else
#endif
  {
    kernel(LaneTag<Lane<C>>{});
  }
}

/// The `width` of the lanes that with_lanes<C> uses.
template <class C>
Index lane_width() {
  if (!std::same_as<C, float>) return 1;
  const InstructionSet set = instruction_set();
  if (set == InstructionSet::avx512) return 16;
  return set == InstructionSet::avx2 ? 8 : 4;
}

/// A run of exactly one register, or of fewer values. With these one body serves a loop and its tail.
template <class L>
struct Whole {
  Index start;
  SAMPAN_INLINE L load(const typename L::Value* array) const { return L::load(array + start); }
  SAMPAN_INLINE void store(typename L::Value* array, const L& lanes) const { lanes.store(array + start); }
};

template <class L>
struct Partial {
  Index start;
  Index count;
  SAMPAN_INLINE L load(const typename L::Value* array) const { return L::load(array + start, count); }
  SAMPAN_INLINE void store(typename L::Value* array, const L& lanes) const { lanes.store(array + start, count); }
};

/// Covers [start, count) with calls of `body(run)`. In the last run, the lanes past the end are loaded as zero.
template <class L, class Body>
SAMPAN_INLINE void for_each_run(Index count, const Body& body, Index start = 0) {
  for (; start + L::width <= count; start += L::width) body(Whole<L>{start});
  if constexpr (L::width > 1) {
    if (start < count) body(Partial<L>{start, count - start});
  }
}

}  // namespace sampan::detail::cpu
