// A loss, and the weight that lets losses of unequal batches be combined.
#pragma once

#include <cstdint>
#include <sampan/tensor/loss_terms.hpp>
#include <sampan/tensor/tensor.hpp>
#include <tuple>
#include <utility>

namespace sampan {
namespace detail {
struct LossAccess;
}  // namespace detail

/// A scalar mean together with its denominator (samples, tokens, positives). Arithmetic with numbers and scalars
/// gives a Loss again, whose `weight()` is that of the first Loss in it. Each term of a sum keeps its own for training.
/// That holds through sums, differences, and products with numbers or plain tensors. A plain scalar that is added, such
/// as a penalty, counts by the weight of the loss that it is added to.
template <Floating T = float, AnyDevice Device = Cpu>
class Loss : public Tensor<Shape<>, T, Device> {
 public:
  using Scalar = Tensor<Shape<>, T, Device>;

  Loss() = default;
  Loss(Scalar mean, const Scalar& weight) : Scalar(std::move(mean)), weight_(weight.detach()) {}
  Loss(const Scalar& mean, double weight)
      : Scalar(mean), weight_(detail::tensor_like<Scalar>({detail::filled<T>(mean.device(), {}, weight)})) {}

  Scalar weight() const { return weight_; }
  /// The same value and weight, cut off from the graph.
  Loss detach() const { return {Scalar::detach(), weight_}; }

  /// As for any scalar. The gradients keep the weight, by which an optimizer merges them.
  void backward(BackwardOptions options = {}) const {
    detail::backward_to_all(this->checked(), detail::filled<T>(this->device(), {}, 1), options,
                            terms_.weights(weight_array()));
  }

 private:
  detail::Array weight_array() const {
    return detail::converted<Compute<T>, T>(weight_.device(), detail::value_of(weight_).array);
  }

  Scalar weight_;
  detail::LossTerms terms_;

  friend detail::LossAccess;
};

namespace detail {

template <class>
inline constexpr bool is_loss = false;
template <class T, class Device>
inline constexpr bool is_loss<Loss<T, Device>> = true;

struct LossAccess {
  template <class T, class Device>
  static const LossTerms& terms(const Loss<T, Device>& loss) {
    return loss.terms_;
  }

  /// In float or double.
  template <class T, class Device>
  static Array weight(const Loss<T, Device>& loss) {
    return loss.weight_array();
  }

  /// See LossTerms::weights.
  template <class T, class Device>
  static Array weights(const Loss<T, Device>& loss) {
    return loss.terms_.weights(weight(loss));
  }

  /// `value` with the weight of `first`. Without a graph it keeps no terms, so a running total does not grow.
  template <class T, class Device>
  static Loss<T, Device> like(const Loss<T, Device>& first, Tensor<Shape<>, T, Device> value, LossTerms&& terms) {
    Loss<T, Device> loss(std::move(value), first.weight_);
    if (loss.requires_grad()) loss.terms_ = std::move(terms);
    return loss;
  }
};

/// What an operation on two operands does to the terms of a loss.
enum class Arithmetic : std::uint8_t { sum, difference, product, quotient, other };

/// The result of arithmetic on `a` and `b`: a Loss if it is a scalar and one of them is a Loss. `on_term` makes the
/// same operation with a term in the place of that Loss.
template <Arithmetic Kind, AnyTensor Result, class A, class B, class OnTerm>
auto carry_weight(Result result, [[maybe_unused]] const A& a, [[maybe_unused]] const B& b,
                  [[maybe_unused]] const OnTerm& on_term) {
  [[maybe_unused]] constexpr bool adds = Kind == Arithmetic::sum || Kind == Arithmetic::difference;
  [[maybe_unused]] constexpr double sign = Kind == Arithmetic::difference ? -1 : 1;
  if constexpr (Result::rank != 0 || !(is_loss<A> || is_loss<B>)) {
    return result;
  } else if constexpr (is_loss<A> && is_loss<B> && adds) {
    LossTerm term{value_of(b), sign, LossAccess::weight(b), LossAccess::weight(a)};
    return LossAccess::like(a, std::move(result), LossAccess::terms(a).plus(std::move(term), LossAccess::terms(b)));
  } else {
    const auto& loss = std::get < is_loss<A> ? 0 : 1 > (std::tie(a, b));
    const LossTerms& terms = LossAccess::terms(loss);
    if constexpr (adds) {
      return LossAccess::like(loss, std::move(result), terms.scaled(is_loss<A> ? 1 : sign));
    } else if constexpr (is_loss<A> != is_loss<B> &&
                         (Kind == Arithmetic::product || (Kind == Arithmetic::quotient && is_loss<A>))) {
      return LossAccess::like(loss, std::move(result), terms.is_single() ? LossTerms(terms) : terms.mapped(on_term));
    } else {
      return LossAccess::like(loss, std::move(result), LossTerms::nonlinear());
    }
  }
}

/// The same for `factor * x` plus a number.
template <AnyTensor Result, class X>
auto carry_weight(Result result, [[maybe_unused]] const X& x, [[maybe_unused]] double factor) {
  if constexpr (is_loss<X>) {
    return LossAccess::like(x, std::move(result), LossAccess::terms(x).scaled(factor));
  } else {
    return result;
  }
}

}  // namespace detail
}  // namespace sampan
