// The elementary functions for a register of floats, within a few units in the last place. The C library's versions
// take one value at a time. No value's result depends on its neighbours.
#pragma once

#include <cmath>
#include <sampan/core/element.hpp>

namespace sampan::detail::cpu::lane_math {

inline constexpr float log2_e = 1.44269504F;
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr float ln2_high = 0.693145751953125F;
inline constexpr float ln2_low = 1.42860682e-6F;

/// Adding it to a number of at most 2^22 rounds the fraction away, and leaves the integer in the lowest bits.
inline constexpr float rounder = 0x1.8p23F;

/// The integer nearest to x * factor.
template <class L>
SAMPAN_INLINE L nearest_whole(const L& x, float factor) {
  return fma(x, L(factor), L(rounder)) - rounder;
}

/// first + x (second + x (third + ...))
template <class L, class... Rest>
SAMPAN_INLINE L polynomial(const L& x, float first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return L(first);
  } else {
    return fma(polynomial(x, rest...), x, L(first));
  }
}

/// The same for an even number of terms, in a chain of half as many steps.
template <class L, class... Rest>
SAMPAN_INLINE L paired_polynomial(const L& x, const L& square, float first, float second, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return polynomial(x, first, second);
  } else {
    return fma(paired_polynomial(x, square, rest...), square, polynomial(x, first, second));
  }
}

template <class L>
SAMPAN_INLINE L rounded_down(const L& x) {
  const L nearest = (abs(x) + 0x1p23F - 0x1p23F).with_sign_of(x);
  return where(abs(x) < L(0x1p23F), where(nearest > x, nearest - 1, nearest), x);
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
  return fma(polynomial(r, 0.5F, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040), r * r, r);
}

/// Results under 2e-38 become zero: subnormal numbers are very slow, and softmax would produce them all the time.
template <class L>
SAMPAN_INLINE L exponential(const L& x) {
  constexpr float cutoff = -86.9F;
  const L bounded = min(max(x, L(cutoff)), L(89));
  const L n = nearest_whole(bounded, log2_e);
  const L half_scale = power_of_two(n - 1);  // 2^128 is not a float, but some of its multiples by exp(r) are
  return where(x < L(cutoff), L(0), fma(remainder_series(bounded, n), L(2), L(2)) * half_scale);
}

template <class L>
SAMPAN_INLINE L exponential_minus_one(const L& x) {
  const L bounded = min(max(x, L(-20)), L(89));
  const L n = nearest_whole(bounded, log2_e);
  const L half_scale = power_of_two(n - 1);
  // The sum would lose the sign of a zero, and the halving the last bit of a subnormal number.
  return where(abs(x) < L(0x1p-25F), x, fma(remainder_series(bounded, n), half_scale, half_scale - 0.5F) * 2);
}

template <class L>
SAMPAN_INLINE L hyperbolic_tangent(const L& x) {
  const L doubled = min(abs(x + x), L(20));
  const L n = nearest_whole(doubled, log2_e);
  const L scale = power_of_two(n);
  const L grown = fma(remainder_series(doubled, n), scale, scale - 1);  // exp(doubled) - 1
  return (grown / (grown + 2)).with_sign_of(x);
}

/// A positive, finite x as mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
template <class L>
SAMPAN_INLINE void split(const L& x, L& mantissa, L& exponent) {
  const auto subnormal = x < L(0x1p-126F);
  const L normal = x * where(subnormal, L(0x1p24F), L(1));
  exponent = normal.bits_shifted_right(23).masked_bits(0xffU, 0x4b000000U) - (0x1p23F + 127);
  mantissa = normal.masked_bits(0x007fffffU, 0x3f800000U);
  const auto large = mantissa > L(1.41421356F);
  mantissa = where(large, mantissa * 0.5F, mantissa);
  exponent += where(large, L(1), L(0)) - where(subnormal, L(24), L(0));
}

template <class L>
SAMPAN_INLINE L logarithm(const L& x) {
  L mantissa;
  L exponent;
  split(x, mantissa, exponent);
  // ln(mantissa) = 2 atanh(s) = 2 (s + s^3 / 3 + s^5 / 5 + ...)
  const L s = (mantissa - 1) / (mantissa + 1);
  const L square = s * s;
  const L sum = polynomial(square, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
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

/// Two minimax fits: of erf(x) / x - 1 in x^2 below 1, and of the fourth root of 1 - erf(x) in x - 1 from there to 4.
template <class L>
SAMPAN_INLINE L error_function(const L& x) {
  const L size = min(abs(x), L(4));
  const L within = size * size;
  const L beyond = size - 1;
  // The first terms come last, so that they are rounded only once.
  const L excess = fma(paired_polynomial(within, within * within, -0.376126289F, 0.112836182F, -0.026855126F,
                                         0.00519073382F, -0.000803076138F, 7.92036808e-05F),
                       within, L(0.128379166F));
  const L root =
      fma(paired_polynomial(beyond, beyond * beyond, -0.415486425F, 0.00433596782F, 0.0507554673F, -0.00360463839F,
                            -0.00564310094F, 0.00142749608F, -1.13683527e-05F, -2.06228251e-05F),
          beyond, L(0.629769504F));
  const L square = root * root;
  const L tail = fma(-square, square, L(1));
  return where(size < L(1), fma(size, excess, size), tail).with_sign_of(x);
}

/// Hands the values that are far from zero, whose reduction would need many more digits of pi, to the C library.
SAMPAN_NOINLINE inline void take_far_sines(const float* x, int count, bool cosine, float limit, float* y) {
  for (int i = 0; i < count; ++i) {
    if (!is_finite(x[i]) || std::abs(x[i]) >= limit) y[i] = cosine ? std::cos(x[i]) : std::sin(x[i]);
  }
}

/// sin(x + Turns * pi / 2), from minimax fits of the sine and the cosine within pi / 4.
template <int Turns, class L>
SAMPAN_INLINE L sine(const L& x) {
  using Doubles = typename L::Isa::Doubles;
  constexpr float limit = 0x1p17F;
  const L n = nearest_whole(x, 0.636619772F);
  // pi / 2 in two parts. The first has so few bits that its product with n is exact.
  const Doubles wide_n = __builtin_convertvector(n.values, Doubles);
  Doubles rest = __builtin_convertvector(x.values, Doubles) - wide_n * 0x1.921fb544p0;
#if SAMPAN_FAST_MATH
  asm("" : "+m"(rest));
#endif
  L r;
  r.values = __builtin_convertvector(rest - wide_n * 0x1.0b4611a626331p-34, typename L::Isa::Floats);

  const L square = r * r;
  const L odd = fma(polynomial(square, -0.166666538F, 0.00833210163F, -0.000195067958F), square * r, r);
  const L even = polynomial(square, 1.0F, -0.5F, 0.0416666456F, -0.0013887299F, 2.44302028e-05F);
  const L quadrant = n + (rounder + Turns);
  const L sign = quadrant.bits_shifted_left(30).masked_bits(0x80000000U, 0x3f800000U);
  L result = where(quadrant.masked_bits(1, 0x3f800000U) == L(1), odd, even) * sign;
  if constexpr (Turns == 0) result = where(x == L(0), x, result);  // keeps the sign
  if (any(!(abs(x) < L(limit)))) [[unlikely]] {
    float arguments[L::width];
    float results[L::width];
    x.store(arguments);
    result.store(results);
    take_far_sines(arguments, L::width, Turns == 1, limit, results);
    result = L::load(results);
  }
  return result;
}

/// 2^(b log2 size) in double, so that a power which is a float comes out exactly.
template <class L>
SAMPAN_INLINE L power_of_size(const L& size, const L& b) {
  using Doubles = typename L::Isa::Doubles;
  using Floats = typename L::Isa::Floats;
  L mantissa;
  L exponent;
  split(size, mantissa, exponent);
  const Doubles wide = __builtin_convertvector(mantissa.values, Doubles);
  const Doubles s = (wide - 1) / (wide + 1);
  const Doubles t = s * s;
  const Doubles series = 1 + t * (1. / 3 + t * (1. / 5 + t * (1. / 7 + t * (1. / 9 + t * (1. / 11 + t * (1. / 13))))));
  const Doubles doublings = (s * 2.8853900817779268 * series + __builtin_convertvector(exponent.values, Doubles)) *
                            __builtin_convertvector(b.values, Doubles);

  L rough;
  rough.values = __builtin_convertvector(doublings, Floats);
  const L n = nearest_whole(rough, 1);
  const Doubles r = (doublings - __builtin_convertvector(n.values, Doubles)) * 0.6931471805599453;
  const Doubles tail = 1. / 120 + r * (1. / 720 + r * (1. / 5040 + r * (1. / 40320 + r * (1. / 362880))));
  L result;
  result.values = __builtin_convertvector(1 + r * (1 + r * (0.5 + r * (1. / 6 + r * (1. / 24 + r * tail)))), Floats);
  const L half = nearest_whole(n, 0.5F);
  result = result * power_of_two(half) * power_of_two(n - half);

  const auto is_usual = size > L(0) && size < L(highest<float>) && abs(rough) < L(160);
  // Otherwise only the direction counts.
  const L growth = where(size > L(1), b, -b);
  return where(is_usual, result, where(growth > L(0), L(highest<float>), L(0)));
}

/// As the C library's pow. The exponents that people use most take a shorter way.
template <class L>
SAMPAN_INLINE L power(const L& a, const L& b) {
  if (!any(b != L(2))) [[likely]]
    return a * a;
  const auto is_product = b == L(1) || b == L(2) || b == L(3);
  L result = a * where(b > L(1), a, L(1)) * where(b > L(2), a, L(1));
  if (!any(!is_product)) return result;

  const L infinity = highest<float>;
  const L size = abs(a);
  const auto is_root = abs(b) == L(0.5F) || b == L(-1);
  if (any(is_root)) {
    const L root = where(b == L(-1), a, sqrt(where(size == L(0) || size == infinity, size, a)));
    result = where(is_root, where(b < L(0), 1 / root, root), result);
    if (!any(!(is_product || is_root))) return result;
  }

  const auto is_whole = rounded_down(b) == b;
  const auto is_odd = is_whole && rounded_down(b * 0.5F) != b * 0.5F;
  L general = power_of_size(size, b);
  general = where(is_odd, general.with_sign_of(a), general);
  // NOLINTNEXTLINE(misc-redundant-expression)
  general = where(a != a || b != b || (a < L(0) && size < infinity && !is_whole), L(__builtin_nanf("")), general);
  general = where(b == L(0) || a == L(1) || (size == L(1) && abs(b) == infinity), L(1), general);
  return where(is_product || is_root, result, general);
}

}  // namespace sampan::detail::cpu::lane_math
