// The backward pass behind `create_graph`, which turns arithmetic on Terms into recorded operations.
#pragma once

#include <concepts>
#include <cstddef>
#include <deque>
#include <memory>
#include <sampan/engine/functors/activations.hpp>
#include <sampan/engine/grad_pass.hpp>
#include <sampan/ops/linear.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/ops/reshape.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {
namespace functor {

/// Any Primitive from `less` on, so that they all share three kernels. A unary one ignores `b`.
///
/// A formula may overflow in a branch that `where` discards, or on its way to a finite result, as 1 / (1 + exp(-x))
/// does. The gradient that arrives there is zero, and it stays zero even where the slope is infinite.
struct Elementary {
  Primitive primitive;
  SAMPAN_ATTRIBUTES(primitive)

  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    switch (primitive) {
      case Primitive::less:
        return Less{}(a, b);
      case Primitive::less_equal:
        return LessEqual{}(a, b);
      case Primitive::equal:
        return Equality<true>{}(a, b);
      case Primitive::floor:
        return floor(a);
      case Primitive::divide:
        return a / b;
      case Primitive::pow:
        return pow(a, b);
      case Primitive::sqrt:
        return sqrt(a);
      case Primitive::exp:
        return exp(a);
      case Primitive::expm1:
        return expm1(a);
      case Primitive::log:
        return log(a);
      case Primitive::log1p:
        return log1p(a);
      case Primitive::tanh:
        return tanh(a);
      case Primitive::erf:
        return erf(a);
      case Primitive::sin:
        return sin(a);
      case Primitive::cos:
        return cos(a);
      default:
        return a * b;
    }
  }
  template <class L>
  SAMPAN_HD L backward_left(const L& a, const L& b, const L& dy) const {
    return zero_stays(dy, chain_left(a, b, dy));
  }
  template <class L>
  SAMPAN_HD L backward_right(const L& a, const L& b, const L& dy) const {
    if (primitive == Primitive::divide) return zero_stays(dy, Divide{}.backward_right(a, b, dy));
    return zero_stays(dy, primitive == Primitive::pow ? Power{}.backward_right(a, b, dy) : dy * a);
  }

  template <class L>
  SAMPAN_HD L chain_left(const L& a, const L& b, const L& dy) const {
    switch (primitive) {
      case Primitive::divide:
        return dy / b;
      case Primitive::pow:
        return Power{}.backward_left(a, b, dy);
      case Primitive::sqrt:
        return dy / (2 * sqrt(a));
      case Primitive::exp:
      case Primitive::expm1:
        return dy * exp(a);
      case Primitive::log:
        return dy / a;
      case Primitive::log1p:
        return dy / (a + 1);
      case Primitive::tanh:
        return Tanh{}.backward(tanh(a), dy);
      case Primitive::erf:
        return dy * exp(-a * a) * 1.1283791670955126;  // 2 / sqrt(pi)
      case Primitive::sin:
        return dy * cos(a);
      case Primitive::cos:
        return -dy * sin(a);
      default:
        return dy * b;
    }
  }
  template <class L>
  SAMPAN_HD static L zero_stays(const L& dy, const L& dx) {
    return where(dy == L(0) && dx != dx, L(0), dx);  // NOLINT(misc-redundant-expression)
  }
};

}  // namespace functor

SAMPAN_BINARY_IN(float, functor::Elementary);
SAMPAN_BINARY_IN(double, functor::Elementary);

/// Calls `body` with a value of that floating-point type.
template <class Body>
auto with_floating_type(DType dtype, const Body& body) {
  if (dtype == DType::f64) return body(double{});
  if (dtype == DType::bf16) return body(bfloat16{});
  if (dtype == DType::f16) return body(float16{});
  return body(float{});
}

namespace op {

/// A gradient, of its values and the tensor that it is taken for. It counts as a function of that tensor even where
/// it is constant, as a ReLU network's is, so that its own derivative is zero and not an error.
template <Floating T, AnyDevice Device>
struct Gradient {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "grad";

  // A copy, since the values may be another gradient's too.
  Array forward(ForwardStep& step) const { return Copy<T, Device>{}.forward(step); }

  void backward(BackwardStep& step) const {
    if (step.wants(0)) step.give(0, step.gradient());
  }

  void backward_graph(GraphStep& step) const {
    if (step.wants(0)) step.give(0, step.gradient());
  }
};

}  // namespace op

/// Makes a step the current one, and keeps its operations from the observers. They see a rule as a whole, since a
/// branch that it discards may well hold a NaN.
class RunningRule {
 public:
  explicit RunningRule(GraphStep& step);
  RunningRule(const RunningRule&) = delete;
  RunningRule& operator=(const RunningRule&) = delete;
  ~RunningRule();

 private:
  GraphStep* outer_;
  Observer* observer_;
};

/// Runs each operation's `backward_graph`. Every Term is computed in `C`, whatever the element types of the graph.
template <std::floating_point C, AnyDevice Device>
class GraphBuilder final : GradPass, GraphStep {
 public:
  GraphBuilder(const Value& y, const Value& x)
      : GradPass(y, x), device_(Device::owning(y.array.memory())), arrivals_(slots_.size()) {
    terms_.push_back({zeros<C>(device_, {})});
  }

  /// The result is absent if no rule has given x anything. The graph is kept, since the result refers to it.
  Value run(Value root_gradient) {
    if (thread_context().watcher != nullptr) refuse_graph("recompute");
    arrivals_.back() = {std::move(root_gradient), root_};
    for (slot_ = slots_.size() - 1; slot_ > target_; --slot_) {
      if (!arrivals_[slot_].gradient.array.defined()) continue;
      terms_.resize(1);
      {
        const ObservedSection section(node().name, true);
        const RunningRule running(*this);
        node().backward_graph(*this);
      }
      arrivals_[slot_].gradient = {};
      Observer::each([&](Observer& observer) {
        for (std::size_t input = 0; input < node().inputs.size(); ++input) {
          if (!wants(input) || !arrivals_[slot_of(input)].gradient.array.defined()) continue;
          observer.differentiated(node().name, input, arrivals_[slot_of(input)].gradient.array);
        }
      });
    }
    return arrivals_[target_].gradient;
  }

 private:
  struct Arrival {
    Value gradient;
    std::shared_ptr<Node> node;
  };

  Term gradient() override { return hold(arrivals_[slot_].gradient); }
  Term kept_input(std::size_t position, std::size_t input) override {
    return hold(restored(node().kept[position].array, node().inputs[input]));
  }
  Term kept_result(std::size_t position) override {
    return hold(restored(node().kept[position].array, arrivals_[slot_].node));
  }
  Term kept_constant(std::size_t position) override { return hold(restored(node().kept[position].array, nullptr)); }

  bool wants(std::size_t input) const override {
    return slot_of(input) != PassSlot::none && slots_[slot_of(input)].wanted;
  }
  const Dims& dims(std::size_t input) const override { return node().inputs[input]->dims; }
  const Dims& dims(Term term) const override { return at(term).dims(); }

  void give(std::size_t input, Term gradient) override {
    const Value& more = at(summed(gradient, dims(input)));
    Arrival& arrival = arrivals_[slot_of(input)];
    arrival = {arrival.gradient.array.defined() ? added(arrival.gradient, more) : more, node().inputs[input]};
  }

  Term constant(double number) override { return hold({filled<C>(device_, {}, number)}); }

  Term compute(Primitive primitive, Term a, Term b, Term condition) override {
    if (primitive == Primitive::add) return hold(added(at(a), at(b)));
    if (primitive == Primitive::subtract) return hold(apply(op::Add<C, Device, true>{}, {&at(a), &at(b)}));
    if (primitive == Primitive::where) {
      const Value flags{converted<bool, C>(device_, at(condition).array)};
      return hold(apply(op::Where<C, Device>{}, {&at(a), &at(b), &flags}));
    }
    const GradMode recording(primitive >= Primitive::multiply);
    const bool is_unary = primitive == Primitive::floor || primitive >= Primitive::sqrt;
    const Value ignored{at(a).array};
    return hold(apply(op::Binary<C, Device, functor::Elementary>{"a derivative", {primitive}},
                      {&at(a), is_unary ? &ignored : &at(b)}));
  }

  Term reshaped(Term term, const Dims& to) override { return hold(reshape_value<C, Device>(at(term), to)); }
  Term permuted(Term term, const Dims& order) override {
    return hold(apply(op::Permute<C, Device>{order}, {&at(term)}));
  }

  Term summed(Term term, const Dims& to) override {
    if (at(term).dims() == to) return term;
    const Dims whole = broadcast_dims(at(term).dims(), to);
    if (at(term).dims() != whole) term = hold(apply(op::Broadcast<C, Device>{whole}, {&at(term)}));
    if (whole == to) return term;
    return reshaped(hold(apply(op::Sum<C, Device>{repeated_axes(to, whole.rank()), true}, {&at(term)})), to);
  }

  Term product(Term a, Term b) override {
    const Value no_bias;
    return hold(apply(op::Linear<C, Device>{}, {&at(a), &at(permuted(b, {1, 0})), &no_bias}));
  }

  const Value& at(Term term) const { return terms_[term.position]; }
  Term hold(Value value) {
    Term term;
    term.position = terms_.size();
    terms_.push_back(std::move(value));
    return term;
  }

  static Value added(const Value& a, const Value& b) { return apply(op::Add<C, Device, false>{}, {&a, &b}); }

  /// A kept array as the tensor that `origin` made, or as a constant if that is null.
  Value restored(const Array& kept, const std::shared_ptr<Node>& origin) const {
    if (kept.dtype() == DType::boolean) return {converted<C, bool>(device_, kept)};
    if (origin == nullptr) return {converted_from_any<C>(kept)};
    // What a layer keeps can have other extents than its input, and a 16-bit layer's weight another type.
    return with_floating_type(origin->dtype, [&]<class T>(T /*type*/) {
      Array values = converted_from_any<T>(kept);
      if (values.dims() != origin->dims) values = values.reshaped(origin->dims);
      return cast_value<C, T, Device>({values, origin});
    });
  }

  template <Floating T>
  Array converted_from_any(const Array& array) const {
    if (array.dtype() == dtype_of<T>) return array;
    return with_floating_type(array.dtype(),
                              [&]<class From>(From /*type*/) { return converted<T, From>(device_, array); });
  }

  const Node& node() const { return *slots_[slot_].node; }
  std::size_t slot_of(std::size_t input) const { return edges_[slots_[slot_].first_edge + input]; }

  Device device_;
  std::vector<Arrival> arrivals_;  ///< for each slot
  std::size_t slot_ = 0;           ///< whose rule is running
  std::deque<Value> terms_;        ///< a deque, so that references stay valid as it grows
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/graph_builder.ipp>
#endif
