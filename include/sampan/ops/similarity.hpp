// Unit vectors and cosines.
#pragma once

#include <cmath>
#include <sampan/engine/cpu/rows.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/reduce.hpp>

namespace sampan {

/// Options of normalize.
struct NormalizeOptions {
  double epsilon = 1e-8;  ///< the least length that is divided by, so that a zero vector stays zero
};

namespace detail {
template <Floating Out, AnyTensor X>
auto normalized(const X& x, NormalizeOptions options);
}  // namespace detail

/// x / max(|x|, epsilon), with the Euclidean length over the last axis.
template <FloatingTensor X>
auto normalize(const X& x, NormalizeOptions options = {}) {
  return detail::normalized<detail::ElementOf<X>>(x, options);
}

/// The cosine over the last axis; the other axes broadcast. A zero vector gives 0, and a finite gradient.
template <FloatingTensor A, FloatingTensor B>
auto cosine_similarity(const A& a, const B& b, NormalizeOptions options = {}) {
  using C = Compute<detail::ElementOf<A>>;
  detail::require_same_kind<A, B>();
  if (detail::value_of(a).dims().back() != detail::value_of(b).dims().back()) {
    detail::fail<ShapeError>("cosine_similarity: the last axes of ", a.dims(), " and ", b.dims(), " differ");
  }
  return cast<detail::ElementOf<A>>(sum<-1>(detail::normalized<C>(a, options) * detail::normalized<C>(b, options)));
}

namespace detail {

/// 1 / max(length, epsilon), from the square of the length; NaN if that has overflowed.
struct InverseLength {
  double epsilon;

  template <class L>
  SAMPAN_HD L operator()(const L& square) const {
    return 1 / max(sqrt(square), L(epsilon)) + square * 0;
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

namespace op {

/// `Out` is `T`, or the type in which that is computed.
template <Floating T, AnyDevice Device, Floating Out = T>
struct Normalize {
  using C = Compute<T>;
  using Result = ResultType<Out, Device>;
  static constexpr const char* name = "normalize";
  double epsilon;
  SAMPAN_ATTRIBUTES(epsilon)

  template <Floating In>
  static Array dots(Device device, const Array& a, const Array& b) {
    if constexpr (std::same_as<Device, Cpu>) {
      const Index width = a.dims().back();
      if (width >= cpu::widest_lanes && a.is_contiguous() && b.is_contiguous()) {
        Array sums = allocate<C>(device, a.dims().with(a.rank() - 1, 1));
        cpu::dot_rows(sums.size(), width, a.data<In>(), b.data<In>(), sums.data<C>());
        return sums;
      }
    }
    return reduce<SumReducer, C>(device, Mapper<C, C, In, In>::make(device, a.dims(), functor::Multiply{}, a, b),
                                 1U << (a.rank() - 1));
  }

  static void mend_overflows(Device device, Array x, const Array& inverse) {
    const Index width = x.dims().back();
    for (Index row = 0; row < inverse.size(); ++row) {
      if (!is_nan(inverse.data<C>()[row])) continue;
      x = contiguous<T>(device, x);
      const cpu::WideMoments wide(x.data<T>() + row * width, width, 1);
      inverse.data<C>()[row] = static_cast<C>(1 / std::sqrt(wide.squares + wide.mean * wide.mean * width));
    }
  }

  Array forward(ForwardStep& step) const {
    if (!is_finite(epsilon) || epsilon < 1e-18)
      fail<ValueError>("normalize: epsilon must be at least 1e-18, but it is ", epsilon);
    const auto device = step.device<Device>();
    const Array& x = step.input(0);
    const Array squares = dots<T>(device, x, x);
    const Array inverse = map<C>(device, squares.dims(), InverseLength{epsilon}, squares);
    if constexpr (std::same_as<Device, Cpu>) mend_overflows(device, x, inverse);
    Array y = Mapper<C, Out, T, C>::make(device, x.dims(), functor::Multiply{}, x, inverse);
    step.keep({SmallFloat<Out> ? &x : &y, &inverse});  // backward needs more of y than 16 bits
    return y;
  }

  void backward(BackwardStep& step) const {
    const auto device = step.device<Device>();
    const Array dy = converted<C, Out>(device, step.gradient());
    const Array& inverse = step.kept(1);
    const Array y = [&] {
      if constexpr (SmallFloat<Out>) {
        return Mapper<C, C, T, C>::make(device, dy.dims(), functor::Multiply{}, step.kept(0), inverse);
      } else {
        return step.kept(0);
      }
    }();
    step.give(0, Mapper<C, T, C, C, C, C>::make(device, dy.dims(), NormalizeBackward{epsilon}, dy, y,
                                                dots<C>(device, dy, y), inverse));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Normalize<float, Cpu>);

template <Floating Out, AnyTensor X>
auto normalized(const X& x, NormalizeOptions options) {
  static_assert(X::rank > 0, "normalize needs an axis");
  return make_tensor<ShapeOf<X>, Out, DeviceOf<X>>(
      apply(op::Normalize<ElementOf<X>, DeviceOf<X>, Out>{options.epsilon}, {&value_of(x)}));
}

}  // namespace detail
}  // namespace sampan
