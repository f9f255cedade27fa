// The primitives of Lanes for the 128-bit vectors that every machine has: SSE2, NEON, or the compiler's own lowering.
#pragma once

#if !defined(__CUDA_ARCH__)

#include <cmath>
#include <cstdint>
#include <cstring>
#include <sampan/core/config.hpp>
#include <sampan/core/exact_math.hpp>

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
  using Halves [[gnu::vector_size(8), gnu::aligned(2)]] = std::uint16_t;
  using Doubles [[gnu::vector_size(32)]] = double;
  using Mask = Words;

  SAMPAN_INLINE static void broadcast(Floats& out, float value) { out = Floats{value, value, value, value}; }
  // Spare lanes are pointed elsewhere. Branching around them, in every kernel, would be slow to compile.
  static void load_first(Floats& out, const float* from, int count) {
    const float zero = 0;
    out = Floats{*lane_or(&zero, from, 0, count), *lane_or(&zero, from, 1, count), *lane_or(&zero, from, 2, count),
                 *lane_or(&zero, from, 3, count)};
  }
  static void store_first(float* to, const Floats& a, int count) {
    float spare = 0;
    *lane_or(&spare, to, 0, count) = a[0];
    *lane_or(&spare, to, 1, count) = a[1];
    *lane_or(&spare, to, 2, count) = a[2];
    *lane_or(&spare, to, 3, count) = a[3];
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
#if defined(__x86_64__) && SAMPAN_FAST_MATH
    asm("sqrtps {%1, %0|%0, %1}" : "=x"(out) : "x"(a));
#elif defined(__x86_64__)
    out = _mm_sqrt_ps(a);
#elif defined(__aarch64__)
    out = vsqrtq_f32(a);
#else
    out = Floats{std::sqrt(a[0]), std::sqrt(a[1]), std::sqrt(a[2]), std::sqrt(a[3])};
#endif
  }
#if SAMPAN_FAST_MATH
  SAMPAN_INLINE static void hide(Floats& a) { SAMPAN_HIDE(a); }
  SAMPAN_INLINE static void hide(Mask& mask) { SAMPAN_HIDE(mask); }
  SAMPAN_INLINE static void divide(Floats& a, const Floats& b) {
#if defined(__x86_64__)
    asm("divps {%1, %0|%0, %1}" : "+x"(a) : "x"(b));
#else
    hide(a), a /= b, hide(a);
#endif
  }
#endif

  SAMPAN_INLINE static void less(Mask& out, const Floats& a, const Floats& b) { out = Mask(a < b); }
  SAMPAN_INLINE static void less_equal(Mask& out, const Floats& a, const Floats& b) { out = Mask(a <= b); }
  SAMPAN_INLINE static void equal(Mask& out, const Floats& a, const Floats& b) { out = Mask(a == b); }
  SAMPAN_INLINE static void select(Floats& out, const Mask& mask, const Floats& a, const Floats& b) {
    out = Floats((mask & Words(a)) | (~mask & Words(b)));
  }
  SAMPAN_INLINE static bool any(const Mask& mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }

  /// A register's worth.
  SAMPAN_INLINE static void convert(float* to, const float16* from) {
#if defined(__aarch64__)
    vst1q_f32(to, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&from->bits))));
#else
    for (int lane = 0; lane < width; ++lane) to[lane] = from[lane];
#endif
  }
  SAMPAN_INLINE static void convert(float16* to, const float* from) {
#if defined(__aarch64__)
    vst1_u16(&to->bits, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(from))));
#else
    for (int lane = 0; lane < width; ++lane) to[lane] = float16(from[lane]);
#endif
  }

  // The formulas of core/small_float.hpp, without their branches.
  SAMPAN_INLINE static void widen(Floats& out, const float16* from) {
#if defined(__aarch64__)
    convert(reinterpret_cast<float*>(&out), from);
#else
    const Words bits = load_halves(from);
    const Words size = bits & 0x7fffU;
    const Words normal = (size << 13U) + float16_bias + (above(size, 0x7bff) & float16_bias);
    const auto subnormal = Words(Floats(size | 0x3f000000U) - 0.5F);
    out = Floats(choose(above(size, 0x3ff), normal, subnormal) | (bits ^ size) << 16U);
#endif
  }
  SAMPAN_INLINE static void narrow(float16* to, const Floats& a) {
#if defined(__aarch64__)
    convert(to, reinterpret_cast<const float*>(&a));
#else
    const Words size = Words(a) & 0x7fffffffU;
    const Words normal = (size - float16_bias + 0xfffU + ((size >> 13U) & 1U)) >> 13U;
    const Words finite = choose(above(size, 0x387fffff), normal, Words(Floats(size) + 0.5F) - 0x3f000000U);
    const Words special = (above(size, 0x7f800000) & 0x200U) | 0x7c00U;
    store_halves(to, choose(above(size, 0x477fefff), special, finite) | (Words(a) ^ size) >> 16U);
#endif
  }
  SAMPAN_INLINE static void widen(Floats& out, const bfloat16* from) { out = Floats(load_halves(from) << 16U); }
  SAMPAN_INLINE static void narrow(bfloat16* to, const Floats& a) {
    const auto wide = Words(a);
    const Words nearest = wide + 0x7fffU + ((wide >> 16U) & 1U);
    store_halves(to, choose(above(wide & 0x7fffffffU, 0x7f800000), wide | 0x400000U, nearest) >> 16U);
  }
  static void load_first(Halves& out, const std::uint16_t* from, int count) {
    const std::uint16_t zero = 0;
    out = Halves{*lane_or(&zero, from, 0, count), *lane_or(&zero, from, 1, count), *lane_or(&zero, from, 2, count),
                 *lane_or(&zero, from, 3, count)};
  }
  static void store_first(std::uint16_t* to, const Halves& a, int count) {
    for (int lane = 0; lane < count; ++lane) to[lane] = a[lane];
  }

 private:
  static constexpr std::uint32_t float16_bias = (127U - 15U) << 23U;

  /// For words whose highest bit is clear. SSE2 compares only signed ones.
  SAMPAN_INLINE static Mask above(Words words, std::int32_t limit) {
    using Signed [[gnu::vector_size(16)]] = std::int32_t;
    return Mask(Signed(words) > limit);
  }
  SAMPAN_INLINE static Words choose(Mask mask, Words a, Words b) { return (mask & a) | (~mask & b); }
  SAMPAN_INLINE static Words load_halves(const void* from) {
    Halves halves;
    std::memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, Words);
  }
  SAMPAN_INLINE static void store_halves(void* to, Words words) {
    const Halves halves = __builtin_convertvector(words, Halves);
    std::memcpy(to, &halves, sizeof halves);
  }

  template <class T>
  SAMPAN_INLINE static T* lane_or(T* spare, T* first, int lane, int count) {
    const std::uintptr_t is_used = std::uintptr_t{0} - static_cast<std::uintptr_t>(lane < count);
    const std::uintptr_t own = reinterpret_cast<std::uintptr_t>(first) + static_cast<std::uintptr_t>(lane) * sizeof(T);
    const std::uintptr_t chosen = (own & is_used) | (reinterpret_cast<std::uintptr_t>(spare) & ~is_used);
    return reinterpret_cast<T*>(chosen);  // NOLINT(performance-no-int-to-ptr)
  }
};

}  // namespace sampan::detail::cpu

#endif
