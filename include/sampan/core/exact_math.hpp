// Keeps the library's arithmetic exact in a program that is built with -ffast-math.
//
// That flag lets the compiler assume that no value is NaN or infinite, and rearrange formulas. It can do neither to a
// value that it knows nothing about, so under the flag the lanes hide each operand and each result from it. Other code
// uses the tests below, never std::isnan and its relatives, which the flag turns into constants.
#pragma once

#include <concepts>
#include <cstdint>
#include <sampan/core/config.hpp>
#include <sampan/core/small_float.hpp>
#include <type_traits>

#if !defined(__CUDA_ARCH__) &&                                                                  \
    (defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
     (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__))
#define SAMPAN_FAST_MATH 1
#else
#define SAMPAN_FAST_MATH 0
#endif

/// Makes the compiler forget what a variable in a floating-point or vector register holds. It emits no instruction.
#if !SAMPAN_FAST_MATH
#define SAMPAN_HIDE(variable) static_cast<void>(variable)
#elif defined(__x86_64__)
#define SAMPAN_HIDE(variable) asm("" : "+v"(variable))
#elif defined(__aarch64__)
#define SAMPAN_HIDE(variable) asm("" : "+w"(variable))
#else
#define SAMPAN_HIDE(variable) asm("" : "+m"(variable))
#endif

namespace sampan::detail {

/// The bits without the sign, which are in the order of the magnitudes. NaN comes after infinity.
template <class Bits, class T>
SAMPAN_HD Bits magnitude_bits(T value) {
  auto bits = bits_as<Bits>(value);
#if SAMPAN_FAST_MATH
  asm("" : "+r"(bits));
#endif
  return bits << 1;
}

SAMPAN_HD bool is_finite(float value) { return magnitude_bits<std::uint32_t>(value) < 0xffU << 24; }
SAMPAN_HD bool is_finite(double value) { return magnitude_bits<std::uint64_t>(value) < std::uint64_t{0x7ff} << 53; }

SAMPAN_HD bool is_nan(float value) { return magnitude_bits<std::uint32_t>(value) > 0xffU << 24; }
SAMPAN_HD bool is_nan(double value) { return magnitude_bits<std::uint64_t>(value) > std::uint64_t{0x7ff} << 53; }

template <std::integral T>
SAMPAN_HD bool is_nan(T /*value*/) {
  return false;
}

template <std::floating_point T>
SAMPAN_HD bool is_infinite(T value) {
  return !is_finite(value) && !is_nan(value);
}

/// Whether `value` is finite and in [low, high].
SAMPAN_HD bool is_within(double value, double low, double high) {
  return is_finite(value) && value >= low && value <= high;
}

}  // namespace sampan::detail
