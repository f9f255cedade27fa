// The few primitives from which Lanes is built, for AVX2 and AVX-512.
//
// Only these functions carry a target attribute, and they take vectors by reference: passed by value between
// functions compiled for different instruction sets, as happens at -O0, a vector arrives in the wrong registers.
// No local variable has one of the unaligned wide types: at -O0, that crashes GCC for Windows.
#pragma once

#if defined(__x86_64__) && !defined(__CUDA_ARCH__)

#include <immintrin.h>

#include <cstdint>
#include <cstring>
#include <sampan/core/config.hpp>
#include <sampan/core/exact_math.hpp>

#define SAMPAN_AVX2 __attribute__((target("avx2,fma,f16c")))
#define SAMPAN_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx2,fma,f16c")))

#if defined(_WIN32) && !defined(__clang__)
// On Windows GCC aligns the stack to 16 bytes only, yet spills wider registers with moves that fault unless it is
// aligned to their width (its bug 54412). These have the assembler write the unaligned moves instead, which are as
// fast.
asm(R"(
.ifndef .Lsampan_unaligned_moves
.set .Lsampan_unaligned_moves, 1
.irp kind, ps, pd
.macro vmova\kind operands:vararg
vmovu\kind \operands
.endm
.endr
.irp bits, , 32, 64
.macro vmovdqa\bits operands:vararg
vmovdqu\bits \operands
.endm
.endr
.endif
)");
#endif

namespace sampan::detail::cpu {

struct Avx2 {
  static constexpr int width = 8;
  static constexpr int registers = 16;
  using Floats [[gnu::vector_size(32), gnu::aligned(4)]] = float;
  using Words [[gnu::vector_size(32), gnu::aligned(4)]] = std::uint32_t;
  using Halves [[gnu::vector_size(16), gnu::aligned(2)]] = std::uint16_t;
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

  SAMPAN_AVX2 static void widen(Floats& out, const float16* from) {
    convert(reinterpret_cast<float*>(&out), from);
    asm("" : "+v"(out));  // or Clang would do comparisons before the conversion, one value at a time
  }
  SAMPAN_AVX2 static void narrow(float16* to, const Floats& a) { convert(to, reinterpret_cast<const float*>(&a)); }
  SAMPAN_AVX2 static void widen(Floats& out, const bfloat16* from) {
    const __m256i words = _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from)));
    out = Floats(Words(words) << 16U);
  }
  SAMPAN_AVX2 static void narrow(bfloat16* to, const Floats& a) {
    using Aligned [[gnu::vector_size(32)]] = std::uint32_t;
    const auto wide = Aligned(a);
    const __m256i is_nan = _mm256_cmpgt_epi32(__m256i(wide & 0x7fffffffU), _mm256_set1_epi32(0x7f800000));
    const Aligned nearest = wide + 0x7fffU + ((wide >> 16U) & 1U);
    const auto words = __m256i(Words(_mm256_blendv_epi8(__m256i(nearest), __m256i(wide | 0x400000U), is_nan)) >> 16U);
    _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to),
                     _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
  }
  /// There are no masks for 16-bit lanes, so pairs are loaded, and an odd last value is put beside them.
  SAMPAN_AVX2 static void load_first(Halves& out, const std::uint16_t* from, int count) {
    const __m128i pairs =
        _mm_maskload_epi32(reinterpret_cast<const int*>(from), _mm256_castsi256_si128(first(count / 2)));
    const auto is_last = Halves(Halves{1, 2, 3, 4, 5, 6, 7, 8} == static_cast<std::uint16_t>(count));
    const std::uint16_t last = count > 0 ? from[count - 1] : 0;
    out = Halves(pairs) | (is_last & Halves(_mm_set1_epi16(static_cast<std::int16_t>(last))));
  }
  SAMPAN_AVX2 static void store_first(std::uint16_t* to, const Halves& a, int count) {
    for (int lane = 0; lane < count; ++lane) to[lane] = a[lane];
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
  using Halves [[gnu::vector_size(32), gnu::aligned(2)]] = std::uint16_t;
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
    const auto places = __m512i(Words{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} ^ distance);
    out = _mm512_maskz_permutexvar_ps(all, places, a);
  }
  SAMPAN_AVX512 static bool any(const Mask& mask) { return mask != 0; }

  SAMPAN_AVX512 static void convert(float* to, const float16* from) {
    _mm512_storeu_ps(to, _mm512_maskz_cvtph_ps(all, _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from))));
  }
  SAMPAN_AVX512 static void convert(float16* to, const float* from) {
    _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to),
                        _mm512_maskz_cvtps_ph(all, _mm512_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT));
  }

  SAMPAN_AVX512 static void widen(Floats& out, const float16* from) {
    convert(reinterpret_cast<float*>(&out), from);
    asm("" : "+v"(out));  // see Avx2
  }
  SAMPAN_AVX512 static void narrow(float16* to, const Floats& a) { convert(to, reinterpret_cast<const float*>(&a)); }
  SAMPAN_AVX512 static void widen(Floats& out, const bfloat16* from) {
    const __m512i words =
        _mm512_maskz_cvtepu16_epi32(all, _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from)));
    out = Floats(Words(words) << 16U);
  }
  /// The instruction for this in AVX-512 BF16 would flush subnormal numbers.
  SAMPAN_AVX512 static void narrow(bfloat16* to, const Floats& a) {
    constexpr int any_nan = 0x81;
    const auto wide = __m512i(a);
    const Mask is_odd = _mm512_test_epi32_mask(wide, _mm512_set1_epi32(0x10000));
    const __m512i nearest =
        _mm512_mask_add_epi32(__m512i(Words(wide) + 0x7fffU), is_odd, wide, _mm512_set1_epi32(0x8000));
    const __m512i words =
        _mm512_mask_or_epi32(nearest, _mm512_fpclass_ps_mask(a, any_nan), wide, _mm512_set1_epi32(0x400000));
    const __m512i high_halves = __m512i(Words{0, 1, 2, 3, 4, 5, 6, 7} * 0x40004U + 0x30001U);
    const __m512i packed = _mm512_maskz_permutexvar_epi16(~__mmask32{0}, high_halves, words);
    std::memcpy(static_cast<void*>(to), &packed, sizeof(Halves));
  }
  SAMPAN_AVX512 static void load_first(Halves& out, const std::uint16_t* from, int count) {
    out = Halves(_mm256_maskz_loadu_epi16(first(count), from));
  }
  SAMPAN_AVX512 static void store_first(std::uint16_t* to, const Halves& a, int count) {
    _mm256_mask_storeu_epi16(to, first(count), __m256i(a));
  }

 private:
  static constexpr Mask all = 0xffff;
  SAMPAN_INLINE static Mask first(int count) { return static_cast<Mask>((1U << count) - 1); }
};

}  // namespace sampan::detail::cpu

#endif
