// Losses that compare each element with its target. Each gives the mean as a Loss, in float for 16-bit input; its
// twin in `unreduced` gives one value for each element.
#pragma once

#include <sampan/engine/functors/losses.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/ranges.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/tensor/loss.hpp>
#include <utility>

namespace sampan {

namespace diagnostic {
struct LossTarget;
}

namespace detail {
template <Floating C, AnyDevice Device>
Loss<C, Device> loss_from(const Value& values, Array weights);

template <class Function, AnyTensor X, AnyTensor Target>
auto elementwise_loss(const char* operation, const Function& function, const X& x, const Target& target);

/// Resizing a mask of ones can give 1.0000001.
constexpr KnownRange binary_targets(const char* operation) {
  return {operation, "target", 1, 1e-5,
          ". Rescale the targets; for those that a mask leaves out, pass where(mask, target, 0)"};
}

template <AnyTensor X>
void check_elements(const KnownRange& range, const X& x);

template <AnyTensor X, AnyTensor Weights>
void check_loss_weights(const X& values, const Weights& weights);
}  // namespace detail

/// The mean of all the values, with their number as its weight. Zero for none.
template <FloatingTensor X>
auto mean_loss(const X& values) {
  using C = Compute<detail::ElementOf<X>>;
  return detail::loss_from<C, detail::DeviceOf<X>>(detail::value_of(cast<C>(values)),
                                                   detail::filled<C>(values.device(), {}, values.size()));
}

/// sum(values * weights) / sum(weights), with the denominator as its weight; zero if that is. The weights, which can be
/// a bool mask, are at least 0, are broadcast to the values, and get no gradient. A value of weight zero is left out
/// even if it is NaN. In `backward`, a NaN or infinite target behind it adds nothing to the gradient either. A NaN
/// among a layer's inputs still does, and so does a division by zero; the optimizer then refuses the step.
///
/// The target is left out only through element-wise operations, and without `create_graph`. A vector of weights that
/// fits both the first and the last axis of the values is refused: unsqueeze it.
template <FloatingTensor X, AnyTensor Weights>
auto mean_loss(const X& values, const Weights& weights) {
  using C = Compute<detail::ElementOf<X>>;
  detail::check_loss_weights(values, weights);
  const auto factors = cast<C>(weights.detach());
  if constexpr (!std::same_as<detail::ElementOf<Weights>, bool>) {
    detail::check_range<C>(factors.device(), {"mean_loss", "weight"}, detail::value_of(factors).array);
  }
  const auto weighted = where(factors != 0, cast<C>(values), 0) * factors;
  const auto total = sum(factors) * (weights.size() > 0 ? values.size() / weights.size() : 0);
  return detail::loss_from<C, detail::DeviceOf<X>>(detail::value_of(weighted), detail::value_of(total).array);
}

/// Options of smooth_l1_loss.
struct SmoothL1Options {
  double beta = 1;  ///< where the quadratic part ends
};

/// Options of binary_cross_entropy_with_logits.
struct BinaryCrossEntropyOptions {
  double positive_weight = 1;  ///< multiplies the term of the positive class
};

namespace unreduced {

/// Its values before the mean.
template <AnyTensor X, AnyTensor Target>
auto mse_loss(const X& x, const Target& target) {
  return detail::elementwise_loss("mse_loss", detail::functor::SquaredError{}, x, target);
}

/// Its values before the mean.
template <AnyTensor X, AnyTensor Target>
auto smooth_l1_loss(const X& x, const Target& target, SmoothL1Options options = {}) {
  detail::checked_not_negative("smooth_l1_loss", "beta", options.beta);
  return detail::elementwise_loss("smooth_l1_loss", detail::functor::SmoothL1{options.beta}, x, target);
}

/// Its values before the mean.
template <AnyTensor X, AnyTensor Target>
auto binary_cross_entropy(const X& probabilities, const Target& target) {
  constexpr const char* name = "binary_cross_entropy";
  auto losses = detail::elementwise_loss(name, detail::functor::BinaryCrossEntropy{}, probabilities, target);
  detail::check_elements(detail::binary_targets(name), target);
  detail::check_elements({name, "probability", 1}, probabilities);
  return losses;
}

/// Its values before the mean.
template <AnyTensor X, AnyTensor Target>
auto binary_cross_entropy_with_logits(const X& logits, const Target& target, BinaryCrossEntropyOptions options = {}) {
  constexpr const char* name = "binary_cross_entropy_with_logits";
  const detail::functor::BinaryCrossEntropyWithLogits formula{
      detail::checked_not_negative(name, "positive_weight", options.positive_weight)};
  auto losses = detail::elementwise_loss(name, formula, logits, target);
  detail::check_elements(detail::binary_targets(name), target);
  return losses;
}

}  // namespace unreduced

/// (x - target)^2.
template <AnyTensor X, AnyTensor Target>
auto mse_loss(const X& x, const Target& target) {
  return mean_loss(unreduced::mse_loss(x, target));
}

/// With d = |x - target|: d^2 / (2 beta) below beta, and d - beta / 2 from there on.
template <AnyTensor X, AnyTensor Target>
auto smooth_l1_loss(const X& x, const Target& target, SmoothL1Options options = {}) {
  return mean_loss(unreduced::smooth_l1_loss(x, target, options));
}

/// -target log(p) - (1 - target) log(1 - p). A `p` or a target outside [0, 1] is an error. Prefer the form with logits.
/// A target may be 1e-5 outside, as rounding leaves it, and a NaN passes so that a mask can leave it out. If -1 marks
/// missing targets, pass `where(mask, target, 0)`.
template <AnyTensor X, AnyTensor Target>
auto binary_cross_entropy(const X& probabilities, const Target& target) {
  return mean_loss(unreduced::binary_cross_entropy(probabilities, target));
}

/// The same for p = sigmoid(logits), precise however large they are.
template <AnyTensor X, AnyTensor Target>
auto binary_cross_entropy_with_logits(const X& logits, const Target& target, BinaryCrossEntropyOptions options = {}) {
  return mean_loss(unreduced::binary_cross_entropy_with_logits(logits, target, options));
}

namespace detail {

namespace op {

/// sum(values) / sum(weights), or zero if that is. The weights, a scalar or one for each value, get no gradient. Their
/// sum is the by-product.
template <Floating C, AnyDevice Device>
struct MeanLoss {
  using Result = ResultType<C, Device>;
  static constexpr const char* name = "the mean of a loss";

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array values = contiguous<C>(device, step.input(0));
    const Array& weights = step.input(1);
    // Empty weights have no address by which the problem could know them.
    const bool sums_weights = weights.rank() > 0 && weights.size() > 0;
    const Array weight = sums_weights ? allocate<C>(device, {}) : weights.rank() > 0 ? zeros<C>(device, {}) : weights;
    Array mean = allocate<C>(device, {});
    launch(device, WeightedMean<C>{values.size(), values.data<C>(), sums_weights ? weights.data<C>() : nullptr,
                                   weight.data<C>(), mean.data<C>()});
    step.keep({&weight});
    step.give_by_product(weight);
    return mean;
  }

  void backward(BackwardStep& step) const {
    // A CPU divides once and copies. On a GPU that would be two launches.
    const Dims dims = std::same_as<Device, Cpu> ? Dims{} : step.dims(0);
    const Array share = map<C>(step.device<Device>(), dims, functor::DivideOrZero{}, step.gradient(), step.kept(0));
    step.give(0, share.broadcast(step.dims(0)));
  }

  void backward_graph(GraphStep& step) const {
    step.give(0, step.gradient() * functor::DivideOrZero{}(Term(1), step.kept_constant(0)));
  }
};

}  // namespace op

SAMPAN_OPERATION(op::MeanLoss<float, Cpu>);

/// `weights` is a scalar, or contiguous with one for each value.
template <Floating C, AnyDevice Device>
Loss<C, Device> loss_from(const Value& values, Array weights) {
  const Value given{std::move(weights)};
  Value divisor;
  Value mean = apply(op::MeanLoss<C, Device>{}, {&values, &given}, &divisor.array);
  return {make_tensor<Shape<>, C, Device>(std::move(mean)), make_tensor<Shape<>, C, Device>(std::move(divisor))};
}
SAMPAN_PREBUILT(Loss<float, Cpu> loss_from<float, Cpu>(const Value&, Array));

SAMPAN_BINARY(functor::SquaredError);
SAMPAN_BINARY(functor::SmoothL1);
SAMPAN_BINARY(functor::BinaryCrossEntropy);
SAMPAN_BINARY(functor::BinaryCrossEntropyWithLogits);

template <AnyTensor X>
void check_elements(const KnownRange& range, const X& x) {
  if constexpr (FloatingTensor<X>) {  // elementwise_loss says what is wrong with any other
    using C = Compute<ElementOf<X>>;
    check_range<C>(x.device(), range, converted<C, ElementOf<X>>(x.device(), value_of(x).array));
  }
}

template <AnyTensor X, AnyTensor Weights>
void check_loss_weights(const X& values, const Weights& weights) {
  const Dims& dims = value_of(values).dims();
  const Dims& given = value_of(weights).dims();
  if (!can_broadcast(dims, given) || broadcast_dims(dims, given) != dims) {
    fail<ShapeError>("mean_loss: the weights ", given, " do not fit into ", dims);
  }
  if constexpr (Weights::rank == 1 && X::rank > 1) {
    // An extent that is fixed is not that of a batch which varies.
    constexpr bool is_clear = extent_of<ShapeOf<X>, 0> == dyn && extent_of<ShapeOf<Weights>, 0> != dyn;
    if (!is_clear && given[0] == dims[0] && given[0] > 1) {
      fail<ShapeError>(
          "mean_loss: the weights ", given, " could be for the first or the last axis of ", dims,
          ". Pass unsqueeze<1>(weights) for the rows of a matrix, or unsqueeze<0>(weights) for the last axis");
    }
  }
}

/// Unlike arithmetic, it does not broadcast: [n, 1] against [n] would silently compare every pair.
template <class Function, AnyTensor X, AnyTensor Target>
auto elementwise_loss(const char* operation, const Function& function, const X& x, const Target& target) {
  static_assert(FloatingTensor<X> && FloatingTensor<Target>,
                "this loss needs floating-point predictions and targets: convert them with cast<float>");
  using C = Compute<ElementOf<X>>;
  require_same_device<X, Target>();
  static_assert(std::same_as<C, Compute<ElementOf<Target>>>, "the element types differ: convert one with cast<T>");
  require_shapes<diagnostic::LossTarget, ShapeOf<X>, ShapeOf<Target>>();
  if (x.dims() != target.dims())
    fail<ShapeError>(operation, ": the predictions are ", x.dims(), " but the targets are ", target.dims());
  return apply_binary(operation, function, cast<C>(x), cast<C>(target));
}

}  // namespace detail
}  // namespace sampan
