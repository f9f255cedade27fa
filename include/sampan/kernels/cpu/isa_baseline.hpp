// The primitives of Lanes for the 128-bit vectors that every machine has: SSE2, NEON, or the compiler's own lowering.
#pragma once

#if !defined(__CUDA_ARCH__)

#include <cmath>
#include <cstdint>
#include <sampan/core/config.hpp>

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace sampan::detail::cpu {

struct Baseline {
  static constexpr int width = 4;
#if defined(__aarch64__)
  static constexpr int registers = 32;
#else
  static constexpr int registers = 16;
#endif
  using Floats [[gnu::vector_size(16), gnu::aligned(4)]] = float;
  using Words [[gnu::vector_size(16), gnu::aligned(4)]] = std::uint32_t;
  using Mask = Words;

  SAMPAN_INLINE static void broadcast(Floats& out, float value) { out = Floats{value, value, value, value}; }
  static void load_first(Floats& out, const float* from, int count) {
    out = Floats{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, count > 3 ? from[3] : 0};
  }
  static void store_first(float* to, const Floats& a, int count) {
    if (count > 0) to[0] = a[0];
    if (count > 1) to[1] = a[1];
    if (count > 2) to[2] = a[2];
    if (count > 3) to[3] = a[3];
  }
  SAMPAN_INLINE static void fma(Floats& out, const Floats& a, const Floats& b, const Floats& c) {
#if defined(__aarch64__)
    out = vfmaq_f32(c, a, b);
#else
    out = a * b + c;
#endif
  }
  SAMPAN_INLINE static void min(Floats& out, const Floats& a, const Floats& b) { out = b < a ? b : a; }
  SAMPAN_INLINE static void max(Floats& out, const Floats& a, const Floats& b) { out = b > a ? b : a; }
  SAMPAN_INLINE static void sqrt(Floats& out, const Floats& a) {
#if defined(__x86_64__)
    out = _mm_sqrt_ps(a);
#elif defined(__aarch64__)
    out = vsqrtq_f32(a);
#else
    out = Floats{std::sqrt(a[0]), std::sqrt(a[1]), std::sqrt(a[2]), std::sqrt(a[3])};
#endif
  }
  SAMPAN_INLINE static void less(Mask& out, const Floats& a, const Floats& b) { out = Mask(a < b); }
  SAMPAN_INLINE static void less_equal(Mask& out, const Floats& a, const Floats& b) { out = Mask(a <= b); }
  SAMPAN_INLINE static void equal(Mask& out, const Floats& a, const Floats& b) { out = Mask(a == b); }
  SAMPAN_INLINE static void select(Floats& out, const Mask& mask, const Floats& a, const Floats& b) {
    out = Floats((mask & Words(a)) | (~mask & Words(b)));
  }
};

}  // namespace sampan::detail::cpu

#endif
