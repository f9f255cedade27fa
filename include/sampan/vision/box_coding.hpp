// Boxes as corrections to priors. With centres (x, y) and sizes (w, h), a box b has against the prior p the code
//   (b.x - p.x) / (p.w * variances.x),     (b.y - p.y) / (p.h * variances.y),
//   ln|b.w / p.w| / variances.width,       ln|b.h / p.h| / variances.height
#pragma once

#include <concepts>
#include <sampan/engine/cpu/detection.hpp>
#include <sampan/engine/functors/boxes.hpp>
#include <sampan/ops/convert.hpp>
#include <utility>

namespace sampan {
namespace vision {

/// What each number of a code is divided by.
struct BoxVariances {
  double x = 0.1;
  double y = 0.1;
  double width = 0.2;
  double height = 0.2;

  friend bool operator==(const BoxVariances&, const BoxVariances&) = default;
};

}  // namespace vision

namespace diagnostic {
struct PriorBoxes;
struct BoxesOfPriors;
struct ScoresOfPriors;
}  // namespace diagnostic

namespace detail {

void check_box_variances(const char* operation, const vision::BoxVariances& variances);

/// Contiguous float [priors, 4].
template <AnyDevice Device, AnyTensor Priors>
Array prior_array(const char* operation, const Priors& priors) {
  static_assert(FloatingTensor<Priors>, "priors need floating-point corners");
  static_assert(std::same_as<DeviceOf<Priors>, Device>, "the priors are on another device: move them with to_device");
  require_shapes<diagnostic::PriorBoxes, Shape<dyn, 4>, ShapeOf<Priors>>();
  const Array& array = value_of(priors).array;
  if (array.dims()[1] != 4)
    fail<ShapeError>(operation, ": the priors must be [priors, 4], but they are ", array.dims());
  return converted<float, ElementOf<Priors>>(priors.device(), array);
}

/// Checks what a detector gives: four numbers, and a score for each class, for every prior of every image.
template <FloatingTensor Boxes, FloatingTensor Scores>
void check_predictions(const char* operation, const Boxes& boxes, const Scores& scores) {
  require_same_device<Boxes, Scores>();
  require_shapes<diagnostic::BoxesOfPriors, Shape<dyn, dyn, 4>, ShapeOf<Boxes>>();
  require_shapes<diagnostic::ScoresOfPriors, Shape<dyn, dyn, dyn>, ShapeOf<Scores>>();
  const Dims& of_boxes = value_of(boxes).dims();
  const Dims& of_scores = value_of(scores).dims();
  if (of_boxes != of_scores.with(2, 4) || of_scores[2] < 2) {
    fail<ShapeError>(operation, ": got ", of_boxes, " and ", of_scores,
                     ", but it needs [images, priors, 4] and [images, priors, classes], with the background and at "
                     "least one other class");
  }
}

void check_prior_count(const char* operation, const Dims& boxes, const Array& priors);

template <std::floating_point C>
functor::PriorCoding<C> prior_coding(const Array& priors, const vision::BoxVariances& variances) {
  return {priors.data<float>(),
          priors.dims()[0],
          {static_cast<C>(variances.x), static_cast<C>(variances.width)},
          {static_cast<C>(variances.y), static_cast<C>(variances.height)}};
}

namespace op {

/// Of the boxes or codes, and the priors.
template <std::floating_point C, AnyDevice Device>
struct CodeBoxes {
  using Result = ResultType<C, Device>;
  const char* name;
  bool decodes;
  vision::BoxVariances variances;
  SAMPAN_ATTRIBUTES(decodes, variances.x, variances.y, variances.width, variances.height)

  /// The result, or with `dy` the gradient.
  Array run(Device device, const Array& given, const Array& priors, const C* dy) const {
    Array out = allocate<C>(device, given.dims());
    launch(
        device,
        EachItem<functor::CodeBox<C>>{
            {prior_coding<C>(priors, variances), decodes, given.data<C>(), dy, out.data<C>()}, given.size() / 4, 16});
    return out;
  }

  Array forward(ForwardStep& step) const {
    const auto device = step.device<Device>();
    const Array& priors = step.input(1);
    check_prior_count(name, step.input(0).dims(), priors);
    check_box_variances(name, variances);
    const Array given = contiguous<C>(device, step.input(0));
    step.keep({&given, &priors});
    return run(device, given, priors, nullptr);
  }

  void backward(BackwardStep& step) const {
    step.give(0, run(step.device<Device>(), step.kept(0), step.kept(1), step.gradient().data<C>()));
  }
};

}  // namespace op

template <AnyTensor X, AnyTensor Priors>
auto apply_box_coding(const char* operation, bool decodes, const X& x, const Priors& priors,
                      const vision::BoxVariances& variances) {
  static_assert(X::rank >= 2, "box coding needs [..., priors, 4]");
  using C = Compute<ElementOf<X>>;
  const Value corners{prior_array<DeviceOf<X>>(operation, priors)};
  return make_tensor<ShapeOf<X>, C, DeviceOf<X>>(
      apply(op::CodeBoxes<C, DeviceOf<X>>{operation, decodes, variances}, {&value_of(cast<C>(x)), &corners}));
}

}  // namespace detail

namespace vision {

/// The codes of `boxes` [..., priors, 4], each against its own row of `priors` [priors, 4]. Both hold corners. 16-bit
/// boxes give float. The priors get no gradient.
template <FloatingTensor X, FloatingTensor Priors>
auto encode_boxes(const X& boxes, const Priors& priors, const BoxVariances& variances = {}) {
  return detail::apply_box_coding("encode_boxes", false, boxes, priors, variances);
}

/// The inverse: corners, which are not clipped.
template <FloatingTensor X, FloatingTensor Priors>
auto decode_boxes(const X& codes, const Priors& priors, const BoxVariances& variances = {}) {
  return detail::apply_box_coding("decode_boxes", true, codes, priors, variances);
}

}  // namespace vision
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_VISION)
#include <sampan/vision/impl/box_coding.ipp>
#endif
