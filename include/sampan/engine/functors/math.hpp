// Elementary functions, each beside its derivative. arithmetic.hpp describes the protocol.
#pragma once

#include <sampan/engine/lane.hpp>

namespace sampan::detail::functor {

struct Exp {
  static constexpr bool keeps_output = true;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return exp(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& y, const L& dy) const {
    return dy * y;
  }
};

struct Log {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return log(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy / x;
  }
};

struct Log1p {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return log1p(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy / (x + 1);
  }
};

struct Sqrt {
  static constexpr bool keeps_output = true;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return sqrt(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& y, const L& dy) const {
    return dy / (y + y);
  }
};

struct Square {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x * x;
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy * (x + x);
  }
};

struct Abs {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return abs(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return where(x > L(0), dy, where(x < L(0), -dy, L(0)));
  }
};

struct Sin {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return sin(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return dy * cos(x);
  }
};

struct Cos {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return cos(x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return -dy * sin(x);
  }
};

/// Unlike Clamp, the activation, it lets the gradient through at the bounds themselves, as PyTorch's clamp does.
template <class C>
struct Limit {
  C low;
  C high;
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return min(max(x, L(low)), L(high));
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return where(x >= L(low) && x <= L(high), dy, L(0));
  }
};

}  // namespace sampan::detail::functor
