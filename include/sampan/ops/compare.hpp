// Comparisons, logic and selection. They broadcast, and an operand can be a plain number.
#pragma once

#include <sampan/ops/elementwise.hpp>

namespace sampan {
namespace detail {

template <class Function, class A, class B>
auto compare(const A& a, const B& b) {
  using Pair = Pairing<A, B>;
  using T = typename Pair::T;
  // An integer is compared as it is: narrowed to uint8, 256 would equal 0.
  using NumberAs = std::conditional_t<Floating<T>, T, Compute<T>>;
  const auto device = Pair::device(a, b);
  const Array left = Pair::template value<NumberAs>(device, a).array;
  const Array right = Pair::template value<NumberAs>(device, b).array;
  device_of<typename Pair::Device>("compare", left, right);
  using Compare =
      Mapper<Compute<T>, bool, std::conditional_t<Number<A>, NumberAs, T>, std::conditional_t<Number<B>, NumberAs, T>>;
  return make_tensor<typename Pair::S, bool, typename Pair::Device>(
      {Compare::make(device, checked_broadcast("compare", left.dims(), right.dims()), Function{}, left, right)});
}

template <Element T, AnyDevice Device>
Value select_by(const Array& condition, const Value& a, const Value& b) {
  const Device device = device_of<Device>("where", condition, a.array, b.array);
  const Dims dims = checked_broadcast("where", condition.dims(), checked_broadcast("where", a.dims(), b.dims()));
  const Array y = Mapper<Compute<T>, T, bool, T, T>::make(device, dims, functor::Select{}, condition, a.array, b.array);
  if constexpr (Floating<T>) {
    return record<T, Device>(
        "where", y, {&a, &b}, {&condition}, [=, left = a.dims(), right = b.dims()](BackwardStep& step) {
          const auto masked = [&](auto keep) {
            return Mapper<Compute<T>, T, bool, T>::make(device, dims, keep, step.kept(0), step.gradient());
          };
          if (step.wants(0)) step.give(0, sum_to<T>(device, masked(functor::KeepWhere<true>{}), left));
          if (step.wants(1)) step.give(1, sum_to<T>(device, masked(functor::KeepWhere<false>{}), right));
        });
  } else {
    return {y};
  }
}

}  // namespace detail

/// A tensor of truth values.
template <class X>
concept BoolTensor = AnyTensor<X> && std::same_as<typename X::ElementType, bool>;

/// True where `a` is equal to `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator==(const A& a, const B& b) {
  return detail::compare<detail::functor::Equality<true>>(a, b);
}

/// True where `a` is other than `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator!=(const A& a, const B& b) {
  return detail::compare<detail::functor::Equality<false>>(a, b);
}

/// True where `a` is below `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator<(const A& a, const B& b) {
  return detail::compare<detail::functor::Less>(a, b);
}

/// True where `a` is at most `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator<=(const A& a, const B& b) {
  return detail::compare<detail::functor::LessEqual>(a, b);
}

/// True where `a` is above `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator>(const A& a, const B& b) {
  return detail::compare<detail::functor::Less>(b, a);
}

/// True where `a` is at least `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator>=(const A& a, const B& b) {
  return detail::compare<detail::functor::LessEqual>(b, a);
}

/// True where both are.
template <BoolTensor A, BoolTensor B>
auto operator&&(const A& a, const B& b) {
  return detail::compare<detail::functor::Extreme<false>>(a, b);
}

/// True where either is.
template <BoolTensor A, BoolTensor B>
auto operator||(const A& a, const B& b) {
  return detail::compare<detail::functor::Extreme<true>>(a, b);
}

/// True where `x` is not.
template <BoolTensor X>
auto operator!(const X& x) {
  return detail::compare<detail::functor::Equality<true>>(x, 0);
}

/// `a` where the condition holds, and `b` elsewhere.
template <AnyTensor Condition, class A, class B>
  requires Operands<A, B>
auto where(const Condition& condition, const A& a, const B& b) {
  static_assert(BoolTensor<Condition>, "where needs a condition with bool elements, such as x > 0");
  using Pair = detail::Pairing<A, B>;
  detail::require_same_device<Condition, typename Pair::Lead>();
  const auto device = condition.device();
  return detail::tensor_like<typename Pair::Lead, detail::BroadcastShape<detail::ShapeOf<Condition>, typename Pair::S>>(
      detail::select_by<typename Pair::T, typename Pair::Device>(detail::value_of(condition).array,
                                                                 Pair::value(device, a), Pair::value(device, b)));
}

}  // namespace sampan
