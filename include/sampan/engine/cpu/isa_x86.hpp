// The few primitives from which Lanes is built, for AVX2 and AVX-512.
//
// Only these functions carry a target attribute, and they take vectors by reference: passed by value between
// functions compiled for different instruction sets, as happens at -O0, a vector arrives in the wrong registers.
#pragma once

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)

#include <immintrin.h>

#include <cstdint>
#include <sampan/core/config.hpp>
#include <sampan/core/exact_math.hpp>

#define SAMPAN_AVX2 __attribute__((target("avx2,fma,f16c")))
#define SAMPAN_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c")))

namespace sampan::detail::cpu {

struct Avx2 {
  static constexpr int width = 8;
  static constexpr int registers = 16;
  using Floats [[gnu::vector_size(32), gnu::aligned(4)]] = float;
  using Words [[gnu::vector_size(32), gnu::aligned(4)]] = std::uint32_t;
  using Doubles [[gnu::vector_size(64)]] = double;
  using Mask = Words;

  SAMPAN_AVX2 static void broadcast(Floats& out, float value) { out = _mm256_set1_ps(value); }
  SAMPAN_AVX2 static void load_first(Floats& out, const float* from, int count) {
    out = _mm256_maskload_ps(from, first(count));
  }
  SAMPAN_AVX2 static void store_first(float* to, const Floats& a, int count) {
    if (count == width) return _mm256_storeu_ps(to, a);  // a masked store is slow on AMD's processors
    _mm256_maskstore_ps(to, first(count), a);
  }
  SAMPAN_AVX2 static void fma(Floats& out, const Floats& a, const Floats& b, const Floats& c) {
    out = _mm256_fmadd_ps(a, b, c);
  }
  SAMPAN_AVX2 static void min(Floats& out, const Floats& a, const Floats& b) { out = _mm256_min_ps(b, a); }
  SAMPAN_AVX2 static void max(Floats& out, const Floats& a, const Floats& b) { out = _mm256_max_ps(b, a); }
#if SAMPAN_FAST_MATH
  SAMPAN_AVX2 static void hide(Floats& a) { SAMPAN_HIDE(a); }
  SAMPAN_AVX2 static void hide(Mask& mask) { SAMPAN_HIDE(mask); }
  SAMPAN_AVX2 static void divide(Floats& a, const Floats& b) {
    asm("vdivps {%1, %0, %0|%0, %0, %1}" : "+v"(a) : "v"(b));
  }
  SAMPAN_AVX2 static void sqrt(Floats& out, const Floats& a) { asm("vsqrtps {%1, %0|%0, %1}" : "=v"(out) : "v"(a)); }
#else
  SAMPAN_AVX2 static void sqrt(Floats& out, const Floats& a) { out = _mm256_sqrt_ps(a); }
#endif
  SAMPAN_AVX2 static void less(Mask& out, const Floats& a, const Floats& b) { out = Mask(a < b); }
  SAMPAN_AVX2 static void less_equal(Mask& out, const Floats& a, const Floats& b) { out = Mask(a <= b); }
  SAMPAN_AVX2 static void equal(Mask& out, const Floats& a, const Floats& b) { out = Mask(a == b); }
  SAMPAN_AVX2 static void select(Floats& out, const Mask& mask, const Floats& a, const Floats& b) {
    out = _mm256_blendv_ps(b, a, Floats(mask));
  }
  /// Keeps a loaded value in a register. GCC would load it again for each instruction that uses it.
  SAMPAN_AVX2 static void hold(Floats& a) { asm("" : "+x"(a)); }
  /// out[lane] = a[lane ^ distance]
  SAMPAN_AVX2 static void exchange(Floats& out, const Floats& a, unsigned distance) {
    out = _mm256_permutevar8x32_ps(a, __m256i(Words{0, 1, 2, 3, 4, 5, 6, 7} ^ distance));
  }
  SAMPAN_AVX2 static bool any(const Mask& mask) { return _mm256_movemask_ps(Floats(mask)) != 0; }

  SAMPAN_AVX2 static void convert(float* to, const float16* from) {
    _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from))));
  }
  SAMPAN_AVX2 static void convert(float16* to, const float* from) {
    _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to),
                     _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
  }

 private:
  SAMPAN_AVX2 static __m256i first(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
};

// The zero-masking forms with a full mask are the plain instructions; GCC 12's unmasked ones warn of their own
// undefined operand.
struct Avx512 {
  static constexpr int width = 16;
  static constexpr int registers = 32;
  using Floats [[gnu::vector_size(64), gnu::aligned(4)]] = float;
  using Words [[gnu::vector_size(64), gnu::aligned(4)]] = std::uint32_t;
  using Doubles [[gnu::vector_size(128)]] = double;
  using Mask = __mmask16;

  SAMPAN_AVX512 static void broadcast(Floats& out, float value) { out = _mm512_set1_ps(value); }
  SAMPAN_AVX512 static void load_first(Floats& out, const float* from, int count) {
    out = _mm512_maskz_loadu_ps(first(count), from);
  }
  SAMPAN_AVX512 static void store_first(float* to, const Floats& a, int count) {
    _mm512_mask_storeu_ps(to, first(count), a);
  }
  SAMPAN_AVX512 static void fma(Floats& out, const Floats& a, const Floats& b, const Floats& c) {
    out = _mm512_fmadd_ps(a, b, c);
  }
  SAMPAN_AVX512 static void min(Floats& out, const Floats& a, const Floats& b) { out = _mm512_maskz_min_ps(all, b, a); }
  SAMPAN_AVX512 static void max(Floats& out, const Floats& a, const Floats& b) { out = _mm512_maskz_max_ps(all, b, a); }
#if SAMPAN_FAST_MATH
  SAMPAN_AVX512 static void hide(Floats& a) { SAMPAN_HIDE(a); }
  SAMPAN_AVX512 static void hide(Mask& mask) { asm("" : "+k"(mask)); }
  SAMPAN_AVX512 static void divide(Floats& a, const Floats& b) {
    asm("vdivps {%1, %0, %0|%0, %0, %1}" : "+v"(a) : "v"(b));
  }
  SAMPAN_AVX512 static void sqrt(Floats& out, const Floats& a) { asm("vsqrtps {%1, %0|%0, %1}" : "=v"(out) : "v"(a)); }
#else
  SAMPAN_AVX512 static void sqrt(Floats& out, const Floats& a) { out = _mm512_maskz_sqrt_ps(all, a); }
#endif
  SAMPAN_AVX512 static void less(Mask& out, const Floats& a, const Floats& b) {
    out = _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
  }
  SAMPAN_AVX512 static void less_equal(Mask& out, const Floats& a, const Floats& b) {
    out = _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
  }
  SAMPAN_AVX512 static void equal(Mask& out, const Floats& a, const Floats& b) {
    out = _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
  }
  SAMPAN_AVX512 static void select(Floats& out, const Mask& mask, const Floats& a, const Floats& b) {
    out = _mm512_mask_blend_ps(mask, b, a);
  }
  /// Each lane of `a` and `b` holds two bfloat16 values. It needs AVX-512 BF16.
  SAMPAN_AVX512 static void add_pair_products(Floats& sum, const Floats& a, const Floats& b) {
    asm("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(a), "v"(b));
  }
  /// Rounds the first `count` lanes, flushing subnormal ones to zero as add_pair_products does. It needs AVX-512 BF16.
  SAMPAN_AVX512 static void store_like_pair_product(bfloat16* to, const Floats& a, int count) {
    __m256i rounded;
    asm("vcvtneps2bf16 {%1, %0|%0, %1}" : "=v"(rounded) : "v"(a));
    if (count == width) return _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to), rounded);
    _mm256_mask_storeu_epi16(to, first(count), rounded);
  }
  SAMPAN_AVX512 static void hold(Floats& a) { asm("" : "+v"(a)); }
  SAMPAN_AVX512 static void exchange(Floats& out, const Floats& a, unsigned distance) {
    const Words lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    out = _mm512_maskz_permutexvar_ps(all, __m512i(lanes ^ distance), a);
  }
  SAMPAN_AVX512 static bool any(const Mask& mask) { return mask != 0; }

  SAMPAN_AVX512 static void convert(float* to, const float16* from) {
    _mm512_storeu_ps(to, _mm512_maskz_cvtph_ps(all, _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from))));
  }
  SAMPAN_AVX512 static void convert(float16* to, const float* from) {
    _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to),
                        _mm512_maskz_cvtps_ph(all, _mm512_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
  }

 private:
  static constexpr Mask all = 0xffff;
  SAMPAN_INLINE static Mask first(int count) { return static_cast<Mask>((1U << count) - 1); }
};

}  // namespace sampan::detail::cpu

#endif
