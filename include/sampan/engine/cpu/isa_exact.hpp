// The primitives of Lanes under -ffast-math, each hidden from the compiler as core/exact_math.hpp describes.
#pragma once

#include <sampan/core/config.hpp>
#include <sampan/core/exact_math.hpp>

namespace sampan::detail::cpu {

#if SAMPAN_FAST_MATH

/// `Native` has `hide`, and a `divide` and a `sqrt` that the compiler cannot replace with estimates.
template <class Native>
struct Exact : Native {
  using Floats = typename Native::Floats;
  using Mask = typename Native::Mask;

  SAMPAN_INLINE static void broadcast(Floats& out, float value) { Native::broadcast(out, value), Native::hide(out); }

  SAMPAN_INLINE static void add(Floats& a, const Floats& b) { a += b, Native::hide(a); }
  SAMPAN_INLINE static void subtract(Floats& a, const Floats& b) { Native::hide(a), a -= b, Native::hide(a); }
  SAMPAN_INLINE static void multiply(Floats& a, const Floats& b) { a *= b, Native::hide(a); }
  SAMPAN_INLINE static void fma(Floats& out, const Floats& a, const Floats& b, const Floats& c) {
    Native::fma(out, a, b, c), Native::hide(out);
  }

  SAMPAN_INLINE static void less(Mask& out, const Floats& a, const Floats& b) { compare<Native::less>(out, a, b); }
  SAMPAN_INLINE static void less_equal(Mask& out, const Floats& a, const Floats& b) {
    compare<Native::less_equal>(out, a, b);
  }
  SAMPAN_INLINE static void equal(Mask& out, const Floats& a, const Floats& b) { compare<Native::equal>(out, a, b); }

  // The compiler would feel free to swap the operands of the instructions, which decides where a NaN goes.
  SAMPAN_INLINE static void min(Floats& out, const Floats& a, const Floats& b) {
    alignas(sizeof(Mask)) Mask takes_b;
    less(takes_b, b, a);
    Native::select(out, takes_b, b, a);
  }
  SAMPAN_INLINE static void max(Floats& out, const Floats& a, const Floats& b) {
    alignas(sizeof(Mask)) Mask takes_b;
    less(takes_b, a, b);
    Native::select(out, takes_b, b, a);
  }

 private:
  template <auto Comparison>
  SAMPAN_INLINE static void compare(Mask& out, const Floats& a, const Floats& b) {
    alignas(sizeof(Floats)) Floats left = a;
    Native::hide(left);
    Comparison(out, left, b);
    Native::hide(out);
  }
};

#else

template <class Native>
using Exact = Native;

#endif

}  // namespace sampan::detail::cpu
