// Marks the templates that Sampan's libraries hold ready-made. Each mark stands beside what it names, so the list of
// what to build is the headers themselves: a library's source defines a mark's meaning, and then includes them.
#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations and types.

/// An instance for the CPU, written as its declaration. With sampan::compiled, a user's file does not compile it.
#if !defined(SAMPAN_PREBUILT)
#if defined(SAMPAN_COMPILED)
#define SAMPAN_PREBUILT(...) extern template __VA_ARGS__
#else
#define SAMPAN_PREBUILT(...) static_assert(true)
#endif
#endif

/// The CPU's kernel of a problem, for every floating-point type.
#define SAMPAN_PREBUILT_KERNEL(Problem)                        \
  SAMPAN_PREBUILT(void launch(Cpu, const Problem<float>&));    \
  SAMPAN_PREBUILT(void launch(Cpu, const Problem<double>&));   \
  SAMPAN_PREBUILT(void launch(Cpu, const Problem<bfloat16>&)); \
  SAMPAN_PREBUILT(void launch(Cpu, const Problem<float16>&))

/// The GPU's element-wise kernel for a functor of `inputs` operands, computed in `C`.
#if !defined(SAMPAN_GPU_MAP)
#define SAMPAN_GPU_MAP(C, inputs, ...) static_assert(true)
#endif

// NOLINTEND(bugprone-macro-parentheses)
