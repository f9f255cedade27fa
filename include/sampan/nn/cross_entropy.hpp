// The loss of a classifier.
#pragma once

#include <cstdint>
#include <sampan/nn/losses.hpp>
#include <sampan/ops/gather.hpp>
#include <sampan/ops/linear.hpp>
#include <utility>

namespace sampan {

/// Options of cross_entropy.
struct CrossEntropyOptions {
  double label_smoothing = 0;        ///< the share of the target that is spread over all classes
  std::int64_t ignore_index = -100;  ///< a label whose samples count neither in the loss nor in its weight
};

namespace diagnostic {
struct CrossEntropyLabels;
}

namespace detail {

struct SampleLosses {
  Value losses;
  Array weights;
};

template <Floating T, AnyDevice Device>
SampleLosses cross_entropy_value(const Value& logits, const Array& labels, const Array& class_weights,
                                 const CrossEntropyOptions& options) {
  using C = Compute<T>;
  const Device device = device_of<Device>("cross_entropy", logits.array, labels, class_weights);
  const Index classes = logits.dims().back();
  if (logits.dims().without(logits.array.rank() - 1) != labels.dims()) {
    fail<ShapeError>("cross_entropy: the logits are ", logits.dims(), " but the labels are ", labels.dims(),
                     "; it needs [..., classes] and one label for each row");
  }
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail<ValueError>("cross_entropy: label_smoothing must be from 0 to 1, but it is ", options.label_smoothing);
  }
  const auto inputs = [=](const Array& rows, const Array& targets, const Array& factors) {
    return CrossEntropyInputs<T>{targets.size(),          classes,        options.ignore_index,
                                 options.label_smoothing, rows.data<T>(), targets.data<std::int64_t>(),
                                 factors.data<C>()};
  };
  const Array rows = contiguous<T>(device, logits.array);
  const Array factors = checked_vector<C>(device, "cross_entropy", "class weights", class_weights, classes);
  const Array losses = allocate<C>(device, labels.dims());
  const Array weights = allocate<C>(device, labels.dims());
  launch(device, CrossEntropyForward<T>{inputs(rows, labels, factors), losses.data<C>(), weights.data<C>()});
  return {record<C, Device>("cross_entropy", losses, {&logits}, {&rows, &labels, &factors},
                            [=](BackwardStep& step) {
                              Array dlogits = allocate<T>(device, step.kept(0).dims());
                              launch(device, CrossEntropyBackward<T>{inputs(step.kept(0), step.kept(1), step.kept(2)),
                                                                     step.gradient().data<C>(), dlogits.data<T>()});
                              step.give(0, std::move(dlogits));
                            }),
          weights};
}

template <AnyTensor X>
using ClassWeights = Tensor<Shape<dyn>, Compute<ElementOf<X>>, DeviceOf<X>>;

template <AnyTensor X, AnyTensor Labels>
SampleLosses apply_cross_entropy(const X& logits, const Labels& labels, const ClassWeights<X>& class_weights,
                                 const CrossEntropyOptions& options) {
  static_assert(FloatingTensor<X>, "cross_entropy needs floating-point logits");
  require_shapes<diagnostic::CrossEntropyLabels, WithoutAxis<ShapeOf<X>, -1>, ShapeOf<Labels>>();
  return cross_entropy_value<ElementOf<X>, DeviceOf<X>>(value_of(logits), positions_for<X>(labels),
                                                        optional_value_of(class_weights).array, options);
}

}  // namespace detail

/// -log softmax(logits)[label], for logits [..., classes] and integer labels [...]. The mean is over the labels that
/// are not ignored, each counted with its class's weight; that total is the loss's weight. If it is zero, so is the
/// loss. The class weights get no gradient.
template <AnyTensor X, AnyTensor Labels>
auto cross_entropy(const X& logits, const Labels& labels, const CrossEntropyOptions& options = {},
                   const detail::ClassWeights<X>& class_weights = {}) {
  using C = Compute<detail::ElementOf<X>>;
  const detail::SampleLosses each = detail::apply_cross_entropy(logits, labels, class_weights, options);
  const detail::Array weight =
      detail::reduce<detail::SumReducer, C>(logits.device(), each.weights, ~detail::AxisSet{0});
  return detail::loss_from<C, detail::DeviceOf<X>>(each.losses, weight.reshaped({}));
}

namespace unreduced {

/// One value for each label, times its class's weight; zero for an ignored one.
template <AnyTensor X, AnyTensor Labels>
auto cross_entropy(const X& logits, const Labels& labels, const CrossEntropyOptions& options = {},
                   const detail::ClassWeights<X>& class_weights = {}) {
  return detail::make_tensor<detail::WithoutAxis<detail::ShapeOf<X>, -1>, Compute<detail::ElementOf<X>>,
                             detail::DeviceOf<X>>(
      detail::apply_cross_entropy(logits, labels, class_weights, options).losses);
}

}  // namespace unreduced
}  // namespace sampan
