// Element-wise formulas are templates on a lane type: several floats in a CPU register (cpu/lanes.hpp), or the single
// value defined here, which serves the GPU, double, the integers and the reference kernels.
//
// Every lane converts from a plain number, and has + - * /, comparisons (whose results combine with && || and !),
// where(condition, a, b), fma, min, max, abs, sqrt, floor, exp, expm1, log, log1p, tanh, erf, sin, cos and pow.
// All of it follows IEEE 754 under -ffast-math too, so `x != x` finds a NaN, and `x - x != 0` whatever is not finite.
// min and max return their first argument when either is NaN.
#pragma once

#include <cmath>
#include <sampan/core/element.hpp>
#include <type_traits>

namespace sampan::detail {

#if SAMPAN_FAST_MATH
// An operand that the compiler cannot match with the other one, and the test for NaN that it leaves out of comparisons.
#define SAMPAN_ANEW(lane) Lane((lane).value).value
#define SAMPAN_ORDERED(a, b) (!is_nan((a).value) && !is_nan((b).value))
#else
#define SAMPAN_ANEW(lane) (lane).value
#define SAMPAN_ORDERED(a, b) true
#endif

/// One value. The wrapper keeps a formula such as `0.9 * x` in `T`, where plain C++ would widen it to double.
template <class T>
struct Lane {
  using Value = T;
  static constexpr int width = 1;
  /// How many a CPU kernel can keep in registers.
  static constexpr int registers = 16;

  T value;

  Lane() = default;
  template <Number N>
  SAMPAN_HD Lane(N number) : value(static_cast<T>(number)) {
#if SAMPAN_FAST_MATH
    if constexpr (std::floating_point<T>) SAMPAN_HIDE(value);  // every result is made here
#endif
  }

  SAMPAN_HD static Lane load(const T* from) { return *from; }
  /// The first `count` values (0 to `width`); the others are zero, and their memory is not touched.
  SAMPAN_HD static Lane load(const T* from, Index count) { return count > 0 ? *from : T{}; }
  SAMPAN_HD void store(T* to) const { *to = value; }
  SAMPAN_HD void store(T* to, Index count) const {
    if (count > 0) *to = value;
  }
  /// The sum of the lane's values.
  SAMPAN_HD T total() const { return value; }

  SAMPAN_HD friend Lane operator+(Lane a, Lane b) { return a.value + b.value; }
  SAMPAN_HD friend Lane operator-(Lane a, Lane b) { return a.value - SAMPAN_ANEW(b); }
  SAMPAN_HD friend Lane operator*(Lane a, Lane b) { return a.value * b.value; }
  SAMPAN_HD friend Lane operator/(Lane a, Lane b) { return a.value / SAMPAN_ANEW(b); }
  SAMPAN_HD friend Lane operator-(Lane a) { return -a.value; }
  SAMPAN_HD Lane& operator+=(Lane other) { return *this = *this + other; }
  SAMPAN_HD Lane& operator-=(Lane other) { return *this = *this - other; }
  SAMPAN_HD Lane& operator*=(Lane other) { return *this = *this * other; }
  SAMPAN_HD Lane& operator/=(Lane other) { return *this = *this / other; }

  SAMPAN_HD friend bool operator<(Lane a, Lane b) { return SAMPAN_ORDERED(a, b) && a.value < b.value; }
  SAMPAN_HD friend bool operator<=(Lane a, Lane b) { return SAMPAN_ORDERED(a, b) && a.value <= b.value; }
  SAMPAN_HD friend bool operator>(Lane a, Lane b) { return SAMPAN_ORDERED(a, b) && a.value > b.value; }
  SAMPAN_HD friend bool operator>=(Lane a, Lane b) { return SAMPAN_ORDERED(a, b) && a.value >= b.value; }
  SAMPAN_HD friend bool operator==(Lane a, Lane b) { return SAMPAN_ORDERED(a, b) && a.value == b.value; }
  SAMPAN_HD friend bool operator!=(Lane a, Lane b) { return !(a == b); }

  SAMPAN_HD friend Lane where(bool condition, Lane a, Lane b) { return condition ? a : b; }
  SAMPAN_HD friend Lane fma(Lane a, Lane b, Lane c) { return a.value * b.value + c.value; }
  SAMPAN_HD friend Lane min(Lane a, Lane b) { return b < a ? b : a; }
  SAMPAN_HD friend Lane max(Lane a, Lane b) { return b > a ? b : a; }
  SAMPAN_HD friend Lane abs(Lane a) { return std::abs(a.value); }
  SAMPAN_HD friend Lane sqrt(Lane a) { return std::sqrt(a.value); }
  SAMPAN_HD friend Lane floor(Lane a) { return std::floor(a.value); }
  SAMPAN_HD friend Lane exp(Lane a) { return std::exp(a.value); }
  SAMPAN_HD friend Lane expm1(Lane a) { return std::expm1(a.value); }
  SAMPAN_HD friend Lane log(Lane a) { return std::log(a.value); }
  SAMPAN_HD friend Lane log1p(Lane a) { return std::log1p(a.value); }
  SAMPAN_HD friend Lane tanh(Lane a) { return std::tanh(a.value); }
  SAMPAN_HD friend Lane erf(Lane a) { return std::erf(a.value); }
  SAMPAN_HD friend Lane sin(Lane a) { return std::sin(a.value); }
  SAMPAN_HD friend Lane cos(Lane a) { return std::cos(a.value); }
  SAMPAN_HD friend Lane pow(Lane a, Lane b) { return std::pow(a.value, b.value); }
};

#undef SAMPAN_ANEW
#undef SAMPAN_ORDERED

/// An activation that kernels take into their own loops: none, ReLU or ReLU6. NaN passes through.
struct Clamp {
  double low = lowest<double>;
  double high = highest<double>;

  SAMPAN_HD bool is_identity() const { return !is_finite(low) && !is_finite(high); }

  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return min(max(x, L(low)), L(high));
  }
  /// `value` is the input or the output: they are inside the bounds together.
  template <class L>
  SAMPAN_HD L backward(const L& value, const L& gradient) const {
    return where(value <= L(low) || value >= L(high), L(0), gradient);
  }
};

}  // namespace sampan::detail
