// exp, log and their relatives for a register of floats, within a few units in the last place. The C library's
// versions take one value at a time.
#pragma once

#include <sampan/core/element.hpp>

namespace sampan::detail::cpu::lane_math {

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr float ln2_high = 0.693145751953125F;
inline constexpr float ln2_low = 1.42860682e-6F;

/// The integer nearest to x / ln 2. Adding 1.5 * 2^23 rounds the fraction away. The bit mask changes nothing, but it
/// keeps -ffast-math from cancelling that addition against the subtraction.
template <class L>
SAMPAN_INLINE L nearest_doublings(const L& x) {
  return fma(x, L(1.44269504F), L(0x1.8p23F)).masked_bits(0x7fffffffU, 0) - 0x1.8p23F;
}

/// 2^n, for a whole n from -126 to 127.
template <class L>
SAMPAN_INLINE L power_of_two(const L& n) {
  return (n + (0x1p23F + 127)).bits_shifted_left(23);
}

/// exp(x - n ln 2) - 1, by Taylor's series: the argument is at most 0.35 in size.
template <class L>
SAMPAN_INLINE L remainder_series(const L& x, const L& n) {
  const L r = fma(n, L(-ln2_low), fma(n, L(-ln2_high), x));
  L sum = fma(r, L(1.0F / 5040), L(1.0F / 720));
  sum = fma(sum, r, L(1.0F / 120));
  sum = fma(sum, r, L(1.0F / 24));
  sum = fma(sum, r, L(1.0F / 6));
  sum = fma(sum, r, L(0.5F));
  return fma(sum, r * r, r);
}

/// Results under 2e-38 become zero: subnormal numbers are very slow, and softmax would produce them all the time.
template <class L>
SAMPAN_INLINE L exponential(const L& x) {
  constexpr float cutoff = -86.9F;
  const L bounded = min(max(x, L(cutoff)), L(89));
  const L n = nearest_doublings(bounded);
  const L half_scale = power_of_two(n - 1);  // 2^128 is not a float, but some of its multiples by exp(r) are
  return where(x < L(cutoff), L(0), fma(remainder_series(bounded, n), L(2), L(2)) * half_scale);
}

template <class L>
SAMPAN_INLINE L exponential_minus_one(const L& x) {
  const L bounded = min(max(x, L(-20)), L(89));
  const L n = nearest_doublings(bounded);
  const L half_scale = power_of_two(n - 1);
  // The sum would lose the sign of a zero, and the halving the last bit of a subnormal number.
  return where(abs(x) < L(0x1p-25F), x, fma(remainder_series(bounded, n), half_scale, half_scale - 0.5F) * 2);
}

template <class L>
SAMPAN_INLINE L hyperbolic_tangent(const L& x) {
  const L grown = exponential_minus_one(min(x + x, L(20)));
  return grown / (grown + 2);
}

template <class L>
SAMPAN_INLINE L logarithm(const L& x) {
  const auto subnormal = x < L(0x1p-126F);
  const L normal = where(subnormal, x * where(subnormal, L(0x1p24F), L(1)), x);
  // normal = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
  L exponent = normal.bits_shifted_right(23).masked_bits(0xffU, 0x4b000000U) - (0x1p23F + 127);
  L mantissa = normal.masked_bits(0x007fffffU, 0x3f800000U);
  const auto large = mantissa > L(1.41421356F);
  mantissa = where(large, mantissa * 0.5F, mantissa);
  exponent += where(large, L(1), L(0)) - where(subnormal, L(24), L(0));

  // ln(mantissa) = 2 atanh(s) = 2 (s + s^3 / 3 + s^5 / 5 + ...)
  const L s = (mantissa - 1) / (mantissa + 1);
  const L square = s * s;
  L sum = fma(square, L(2.0F / 9), L(2.0F / 7));
  sum = fma(sum, square, L(2.0F / 5));
  sum = fma(sum, square, L(2.0F / 3));
  const L result = fma(exponent, L(ln2_high), fma(sum * square, s, fma(exponent, L(ln2_low), s + s)));

  const L not_positive = where(x == L(0), L(lowest<float>), L(__builtin_nanf("")));
  return where(x > L(0), where(x < L(highest<float>), result, x), not_positive);
}

/// The last factor puts back what rounding 1 + x has lost.
template <class L>
SAMPAN_INLINE L logarithm_of_one_plus(const L& x) {
  const L sum = x + 1;
  return where(sum == L(1) || x == L(highest<float>), x, logarithm(sum) * (x / (sum - 1)));
}

}  // namespace sampan::detail::cpu::lane_math
