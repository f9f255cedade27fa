// Comparisons, logic and selection. They broadcast, and an operand can be a plain number.
#pragma once

#include <sampan/ops/elementwise.hpp>

namespace sampan {

namespace detail {
namespace op {
template <Element T, AnyDevice Device>
struct Where;
}  // namespace op

template <class Function, class A, class B>
auto compare(const char* name, const A& a, const B& b);
}  // namespace detail

/// A tensor of truth values.
template <class X>
concept BoolTensor = AnyTensor<X> && std::same_as<typename X::ElementType, bool>;

/// True where `a` is equal to `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator==(const A& a, const B& b) {
  return detail::compare<detail::functor::Equality<true>>("equal", a, b);
}

/// True where `a` is other than `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator!=(const A& a, const B& b) {
  return detail::compare<detail::functor::Equality<false>>("not_equal", a, b);
}

/// True where `a` is below `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator<(const A& a, const B& b) {
  return detail::compare<detail::functor::Less>("less", a, b);
}

/// True where `a` is at most `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator<=(const A& a, const B& b) {
  return detail::compare<detail::functor::LessEqual>("less_equal", a, b);
}

/// True where `a` is above `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator>(const A& a, const B& b) {
  return detail::compare<detail::functor::Less>("less", b, a);
}

/// True where `a` is at least `b`.
template <class A, class B>
  requires Operands<A, B>
auto operator>=(const A& a, const B& b) {
  return detail::compare<detail::functor::LessEqual>("less_equal", b, a);
}

/// True where both are.
template <BoolTensor A, BoolTensor B>
auto operator&&(const A& a, const B& b) {
  return detail::compare<detail::functor::Extreme<false>>("and", a, b);
}

/// True where either is.
template <BoolTensor A, BoolTensor B>
auto operator||(const A& a, const B& b) {
  return detail::compare<detail::functor::Extreme<true>>("or", a, b);
}

/// True where `x` is not.
template <BoolTensor X>
auto operator!(const X& x) {
  return detail::compare<detail::functor::Equality<true>>(
      "equal", x, detail::tensor_like<X, Shape<>>({detail::filled<bool>(x.device(), {}, 0)}));
}

/// `a` where the condition holds, and `b` elsewhere.
template <AnyTensor Condition, class A, class B>
  requires Operands<A, B>
auto where(const Condition& condition, const A& a, const B& b) {
  static_assert(BoolTensor<Condition>, "where needs a condition with bool elements, such as x > 0");
  using Pair = detail::Pairing<A, B>;
  detail::require_same_device<Condition, typename Pair::Lead>();
  const auto device = condition.device();
  const detail::Value& left = Pair::value(device, a);
  const detail::Value& right = Pair::value(device, b);
  return detail::tensor_like<typename Pair::Lead, detail::BroadcastShape<detail::ShapeOf<Condition>, typename Pair::S>>(
      detail::apply(detail::op::Where<typename Pair::T, typename Pair::Device>{},
                    {&left, &right, &detail::value_of(condition)}));
}

namespace detail {

namespace op {

/// `Function` of two operands, computed in `C`, as truth values.
template <AnyDevice Device, class Function, class C, Element Left, Element Right>
struct Compare {
  using Result = ResultType<bool, Device>;
  const char* name;

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& a = step.input(0);
    const Array& b = step.input(1);
    return Mapper<C, bool, Left, Right>::make(device, checked_broadcast("compare", a.dims(), b.dims()), Function{}, a,
                                              b);
  }
};

/// Of a, b and the condition.
template <Element T, AnyDevice Device>
struct Where {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "where";

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& a = step.input(0);
    const Array& b = step.input(1);
    const Array& condition = step.input(2);
    const Dims dims = checked_broadcast(name, condition.dims(), checked_broadcast(name, a.dims(), b.dims()));
    step.keep({&condition});
    return Mapper<Compute<T>, T, bool, T, T>::make(device, dims, functor::Select{}, condition, a, b);
  }

  void backward(BackwardStep& step) const {
    const auto give = [&](std::size_t input, auto keep) {
      if (!step.wants(input)) return;
      const auto device = step.device<Device>();
      const Array& dy = step.gradient();
      const Array masked = Mapper<Compute<T>, T, bool, T>::make(device, dy.dims(), keep, step.kept(0), dy);
      step.give(input, sum_to<T>(device, masked, step.dims(input)));
    };
    give(0, functor::KeepWhere<true>{});
    give(1, functor::KeepWhere<false>{});
  }

  void backward_graph(GraphStep& step) const {
    const Term condition = step.kept_constant(0);
    if (step.wants(0)) step.give(0, where(condition, step.gradient(), 0));
    if (step.wants(1)) step.give(1, where(condition, 0, step.gradient()));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Compare<Cpu, functor::Less, float, float, float>);
SAMPAN_OPERATION(op::Compare<Cpu, functor::LessEqual, float, float, float>);
SAMPAN_OPERATION(op::Compare<Cpu, functor::Equality<true>, float, float, float>);
SAMPAN_OPERATION(op::Compare<Cpu, functor::Equality<false>, float, float, float>);
SAMPAN_OPERATION(op::Where<float, Cpu>);

template <class Function, class A, class B>
auto compare(const char* name, const A& a, const B& b) {
  using Pair = Pairing<A, B>;
  using T = typename Pair::T;
  using Device = typename Pair::Device;
  // An integer is compared as it is: narrowed to uint8, 256 would equal 0.
  using NumberAs = std::conditional_t<Floating<T>, T, Compute<T>>;
  using Compare = op::Compare<Device, Function, Compute<T>, std::conditional_t<Number<A>, NumberAs, T>,
                              std::conditional_t<Number<B>, NumberAs, T>>;
  const Device device = Pair::device(a, b);
  const Value& left = Pair::template value<NumberAs>(device, a);
  const Value& right = Pair::template value<NumberAs>(device, b);
  return make_tensor<typename Pair::S, bool, Device>(apply(Compare{name}, {&left, &right}));
}

}  // namespace detail
}  // namespace sampan
