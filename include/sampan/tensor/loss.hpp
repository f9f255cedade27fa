// A loss, and the weight that lets losses of unequal batches be combined.
#pragma once

#include <sampan/tensor/tensor.hpp>
#include <utility>

namespace sampan {

/// A scalar mean together with its denominator (samples, tokens, positives). Arithmetic with numbers and scalars
/// gives a Loss again, with the weight of the first Loss in it.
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
                            detail::converted<Compute<T>, T>(weight_.device(), detail::value_of(weight_).array));
  }

 private:
  Scalar weight_;
};

namespace detail {

template <class>
inline constexpr bool is_loss = false;
template <class T, class Device>
inline constexpr bool is_loss<Loss<T, Device>> = true;

/// The result of arithmetic on `a` and `b`: a Loss if it is a scalar and one of them is a Loss.
template <AnyTensor Result, class A, class B>
auto carry_weight(Result result, [[maybe_unused]] const A& a, [[maybe_unused]] const B& b) {
  if constexpr (Result::rank == 0 && is_loss<A>) {
    return A(std::move(result), a.weight());
  } else if constexpr (Result::rank == 0 && is_loss<B>) {
    return B(std::move(result), b.weight());
  } else {
    return result;
  }
}

}  // namespace detail
}  // namespace sampan
