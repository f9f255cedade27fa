// Compiler attributes, and the one integer type used for sizes.
#pragma once

#if defined(_MSC_VER)
// The kernels are written in the vector types of GCC and Clang, and the threads are POSIX's.
#error "Sampan does not work with MSVC or clang-cl. Use g++ from MinGW-w64; an MSVC program can call it in a DLL."
#endif

#include <cstdint>
#include <sampan/core/version.hpp>

#if defined(__CUDACC__)
/// Marks a function that the CPU and the GPU share. It is always inlined, so that on the CPU it is compiled for the
/// instruction set of the kernel that calls it.
#define SAMPAN_HD __host__ __device__ __forceinline__
#else
#define SAMPAN_HD __attribute__((always_inline)) inline
#endif

#define SAMPAN_INLINE __attribute__((always_inline)) inline
#define SAMPAN_INLINE_LAMBDA __attribute__((always_inline))
#define SAMPAN_NOINLINE __attribute__((noinline))
// Shared libraries built with hidden visibility must still agree on global state and on exception types.
#define SAMPAN_VISIBLE __attribute__((visibility("default")))
// Marks what holds global state. The tag becomes part of its symbol: a program exports those to its plug-ins by that
// pattern, and two releases in one process keep apart.
#define SAMPAN_SHARED __attribute__((visibility("default"), abi_tag("sampan_shared_" SAMPAN_DETAIL_VERSION("_"))))
// Marks a definition in an `impl/*.ipp` file. The sources of sampan::compiled define it as nothing.
#define SAMPAN_BODY inline
// Marks the declaration of a virtual function that is defined there. If it were not inline from the start, each
// header-only source would compile the whole class, whether it uses it or not.
#if defined(SAMPAN_COMPILED)
#define SAMPAN_DECL
#else
#define SAMPAN_DECL inline
#endif

// Register tiles are arrays, which stay in registers only if every loop over them is unrolled; -O2 does not do that.
#if defined(__CUDA_ARCH__)
#define SAMPAN_UNROLL
#elif defined(__CUDACC__)
// nvcc hands the pragma on to the host compiler, but warns that it does not know it.
#define SAMPAN_UNROLL _Pragma("nv_diag_suppress 1675") _Pragma("GCC unroll 32")
#else
#define SAMPAN_UNROLL _Pragma("GCC unroll 32")
#endif

namespace sampan {

/// The type of extents, strides and positions.
using Index = std::int64_t;

namespace detail {

SAMPAN_HD constexpr Index divide_up(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
SAMPAN_HD constexpr Index round_up(Index value, Index multiple) { return divide_up(value, multiple) * multiple; }

/// False, but only once a template is instantiated: for a static_assert in a branch that must not be taken.
template <class...>
inline constexpr bool never = false;

}  // namespace detail
}  // namespace sampan
