// Unit vectors and cosines.
#pragma once

#include <sampan/engine/functors/math.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/reduce.hpp>

namespace sampan {

/// Options of normalize.
struct NormalizeOptions {
  double epsilon = 1e-8;  ///< the least length that is divided by, so that a zero vector stays zero
};

namespace detail {

/// 1 / max(length, epsilon), from the square of the length.
struct InverseLength {
  double epsilon;

  template <class L>
  SAMPAN_HD L operator()(const L& square) const {
    return 1 / max(sqrt(square), L(epsilon));
  }
};

/// Takes the part along `y` out of `dy`; but below the least length, the operation was a mere scaling.
struct NormalizeBackward {
  double epsilon;

  template <class L>
  SAMPAN_HD L operator()(const L& dy, const L& y, const L& along, const L& inverse) const {
    return where(inverse < 1 / L(epsilon), dy - y * along, dy) * inverse;
  }
};

template <std::floating_point C, AnyDevice Device>
Value normalize_value(const Value& x, double epsilon) {
  if (!(epsilon >= 1e-18)) fail<ValueError>("normalize: epsilon must be at least 1e-18, but it is ", epsilon);
  const Device device = device_of<Device>("normalize", x.array);
  const auto dots = [device](const Array& a, const Array& b) {
    return reduce<SumReducer, C>(device, map<C>(device, a.dims(), functor::Multiply{}, a, b), 1U << (a.rank() - 1));
  };
  const Array squares = dots(x.array, x.array);
  const Array inverse = map<C>(device, squares.dims(), InverseLength{epsilon}, squares);
  const Array y = map<C>(device, x.dims(), functor::Multiply{}, x.array, inverse);
  return record<C, Device>("normalize", y, {&x}, {&y, &inverse}, [=](BackwardStep& step) {
    const Array& dy = step.gradient();
    step.give(0, map<C>(device, dy.dims(), NormalizeBackward{epsilon}, dy, step.kept(0), dots(dy, step.kept(0)),
                        step.kept(1)));
  });
}

}  // namespace detail

/// x / max(|x|, epsilon), with the Euclidean length over the last axis.
template <FloatingTensor X>
auto normalize(const X& x, NormalizeOptions options = {}) {
  static_assert(X::rank > 0, "normalize needs an axis");
  using C = Compute<detail::ElementOf<X>>;
  return cast<detail::ElementOf<X>>(detail::make_tensor<detail::ShapeOf<X>, C, detail::DeviceOf<X>>(
      detail::normalize_value<C, detail::DeviceOf<X>>(detail::value_of(cast<C>(x)), options.epsilon)));
}

/// The cosine over the last axis; the other axes broadcast. A zero vector gives 0, and a finite gradient.
template <FloatingTensor A, FloatingTensor B>
auto cosine_similarity(const A& a, const B& b, NormalizeOptions options = {}) {
  using C = Compute<detail::ElementOf<A>>;
  detail::require_same_kind<A, B>();
  if (detail::value_of(a).dims().back() != detail::value_of(b).dims().back()) {
    detail::fail<ShapeError>("cosine_similarity: the last axes of ", a.dims(), " and ", b.dims(), " differ");
  }
  return cast<detail::ElementOf<A>>(sum<-1>(normalize(cast<C>(a), options) * normalize(cast<C>(b), options)));
}

}  // namespace sampan
