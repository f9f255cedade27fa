// Arithmetic and comparisons, each beside its derivative, for any lane type.
//
// A unary functor has `operator()(x)` and `backward(kept, dy)`, where `kept` is x, or y if it sets `keeps_output`.
// A binary one has `operator()(a, b)`, `backward_left(a, b, dy)` and `backward_right(a, b, dy)`.
#pragma once

#include <concepts>
#include <sampan/engine/lane.hpp>

namespace sampan::detail::functor {

struct Identity {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x;
  }
};

template <class C>
struct Constant {
  C value;
  template <class L>
  SAMPAN_HD L operator()() const {
    return L(value);
  }
};

/// x * factor + offset. It is its own kind because its gradient needs nothing kept.
template <class C>
struct Affine {
  C factor;
  C offset;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return fma(x, L(factor), L(offset));
  }
};

struct Add {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return a + b;
  }
};

struct Subtract {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return a - b;
  }
};

struct Multiply {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return a * b;
  }
};

struct Divide {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return a / b;
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& /*a*/, const L& b, const L& dy) const {
    return dy / b;
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& a, const L& b, const L& dy) const {
    return -dy * (a / b / b);
  }
};

/// For means over a weight that can be zero.
struct DivideOrZero {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return where(b == L(0), L(0), a / b);
  }
};

/// NaN wins, and equals share the gradient.
template <bool Larger>
struct Extreme {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return where(b != b, b, Larger ? max(a, b) : min(a, b));  // NOLINT(misc-redundant-expression)
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& a, const L& b, const L& dy) const {
    return where(Larger ? a < b : a > b, L(0), where(a == b, dy * 0.5, dy));
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& a, const L& b, const L& dy) const {
    return backward_left(b, a, dy);
  }
};

// Truth is one or zero on the way out, and anything but zero on the way in.

struct Less {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return where(a < b, L(1), L(0));
  }
};

struct LessEqual {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return where(a <= b, L(1), L(0));
  }
};

template <bool Wanted>
struct Equality {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return where(a == b, L(Wanted), L(!Wanted));
  }
};

struct Select {
  template <class L>
  SAMPAN_HD L operator()(const L& condition, const L& a, const L& b) const {
    return where(condition == L(0), b, a);
  }
};

/// `x` where the condition is `Wanted`, and zero elsewhere.
template <bool Wanted>
struct KeepWhere {
  template <class L>
  SAMPAN_HD L operator()(const L& condition, const L& x) const {
    return Wanted ? Select{}(condition, x, L(0)) : Select{}(condition, L(0), x);
  }
};

/// `dx`, but zero where the gradient is zero and `kept` is not finite: a mask has left that element out.
template <class L>
SAMPAN_HD L unless_masked(const L& kept, const L& dy, const L& dx) {
  return where(dy == L(0) && kept - kept != L(0), L(0), dx);  // NOLINT(misc-redundant-expression)
}

/// The gradient of one factor of a product.
struct FactorBackward {
  template <class L>
  SAMPAN_HD L operator()(const L& dy, const L& other) const {
    return unless_masked(other, dy, dy * other);
  }
};

// These turn a functor's derivatives into functors of their own, for a Map.

template <class Function>
struct Backward {
  Function function;
  template <class L>
  SAMPAN_HD L operator()(const L& kept, const L& dy) const {
    if constexpr (std::derived_from<Function, Clamp>) {
      return function.backward(kept, dy);  // it only selects
    } else {
      return unless_masked<L>(kept, dy, function.backward(kept, dy));
    }
  }
};

template <class Function, bool Left>
struct BinaryBackward {
  Function function;
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b, const L& dy) const {
    if constexpr (Left) {
      return unless_masked<L>(a + b, dy, function.backward_left(a, b, dy));
    } else {
      return unless_masked<L>(a + b, dy, function.backward_right(a, b, dy));
    }
  }
};

}  // namespace sampan::detail::functor
