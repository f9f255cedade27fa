// Two-dimensional convolution of channels-last images.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <sampan/ops/linear.hpp>
#include <sampan/ops/window.hpp>
#include <utility>

namespace sampan {

/// Options of conv2d.
struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  Index groups = 1;  ///< as many as there are input channels makes it depthwise
};

namespace diagnostic {
struct Conv2dInputChannels;
struct Conv2dWeight;
}  // namespace diagnostic

namespace detail {
template <AnyTensor X, AnyTensor Weight, AnyTensor Bias>
auto prepare_convolution(const X& x, const Weight& weight, const Bias& bias, const Conv2dOptions& options);
}  // namespace detail

/// x is [batch, height, width, in], weight is [out, rows, columns, in / groups], and bias is [out] or `{}`.
///
/// On the CPU, a dense 3x3 window of stride 1 uses Winograd's F(2x2, 3x3) if there are at least 32 channels on each
/// side, at most 32,768 pairs of them, and an output of at least 8x8; but not in double, nor in bfloat16 on its own
/// instructions. An infinite input can then give NaN where a direct sum gives infinity. A value that is not finite can
/// also reach more of the weight's gradient, as it can under a depthwise filter.
template <AnyTensor X, AnyTensor Weight, AnyTensor Bias = detail::NoBias<Weight>>
auto conv2d(const X& x, const Weight& weight, const Bias& bias = {}, const Conv2dOptions& options = {}) {
  using Result =
      Shape<detail::extent_of<detail::ShapeOf<X>, 0>, dyn, dyn, detail::extent_of<detail::ShapeOf<Weight>, 0>>;
  return detail::tensor_like<X, Result>(detail::prepare_convolution(x, weight, bias, options).run({}));
}

namespace detail {

/// An InputNorm's mean, scale and bias as the rows of one array on the CPU. Without that, it does nothing.
struct PendingNorm {
  Array terms{};
  Clamp clamp{};
  /// Where the reader's backward may leave the sums that the norm's own begins with. Optional.
  std::shared_ptr<Array> gradient_sums{};

  template <class C>
  InputNorm<C> as_input() const {
    if (!terms.defined()) return {};
    const Index channels = terms.dims().back();
    return {terms.data<C>(), terms.data<C>() + channels, terms.data<C>() + 2 * channels, clamp};
  }
};

/// The end of a batch norm's backward, which it may leave to that of the convolution before it. The convolution is then
/// given the gradient of the norm's result in place of its own. Only the CPU does this, to save passes through memory.
struct PendingNormGradient {
  Array x{};      ///< the norm's input; absent unless something is pending
  Array terms{};  ///< of the kernel's NormGradient
  Clamp clamp{};
  bool training = false;
  /// A pointer, so that a program without batch norm does not compile it.
  Array (*rule)(const PendingNormGradient&, const BackwardStep&, const ConvGeometry&, const PendingNorm&) = nullptr;

  /// Returns the convolution's own gradient, or nothing if it has made the convolution's whole backward pass.
  Array finish(const BackwardStep& step, const ConvGeometry& geometry, const PendingNorm& input_norm) const {
    return rule(*this, step, geometry, input_norm);
  }
};

/// A weight in the order in which the CPU's kernel reads it. It is used only while the weight stays as it was.
class PackedWeight {
 public:
  PackedWeight() = default;

  template <std::floating_point C>
  static PackedWeight of(const Array& weight, Index groups) {
    const Dims& dims = weight.dims();
    PackedWeight result;
    const ConvGeometry geometry{1, {dims[1], dims[1]}, {dims[2], dims[2]}, dims[3] * groups, dims[0], groups};
    launch(Cpu{}, ConvPack<C>{geometry, weight.data<C>(), &result.packed_});
    result.source_ = weight.weak_storage();
    result.version_ = weight.storage().version();
    result.set_ = instruction_set();
    return result;
  }

  /// Null unless it was made from `weight` as that is now.
  template <class C>
  const C* for_weight(const Array& weight) const {
    const bool holds = packed_.defined() && source_.lock().get() == &weight.storage() &&
                       version_ == weight.storage().version() && !weight.storage().is_exposed() &&
                       set_ == instruction_set();
    return holds ? packed_.data<C>() : nullptr;
  }

 private:
  Array packed_;
  std::weak_ptr<const Storage> source_;
  std::uint64_t version_ = 0;
  InstructionSet set_ = InstructionSet::baseline;
};

ConvGeometry checked_conv_geometry(const Dims& x, const Dims& weight, const Conv2dOptions& options);

namespace op {

/// Of x, the weight and the bias.
template <Floating T, AnyDevice Device>
struct Conv2d {
  using Result = ResultType<T, Device>;
  static constexpr const char* name = "conv2d";
  Conv2dOptions options;
  Clamp clamp{};
  SAMPAN_ATTRIBUTES(options.stride.rows, options.stride.columns, options.padding.rows, options.padding.columns,
                    options.dilation.rows, options.dilation.columns, options.groups, clamp.low, clamp.high)
  PendingNorm input_norm{};  ///< the input's array is from before it, and its node from after it
  const PackedWeight* packed = nullptr;
  std::shared_ptr<PendingNormGradient> output_norm{};  ///< optional; shared with the batch norm after it

  /// The checked operands, and room for the result.
  struct Work {
    ConvForward<T> problem;
    Array input;
    Array filters;
    Array shift;
    Array output;
  };
  /// If set, the caller launches it, fused with a batch norm.
  const Work* prepared = nullptr;
  ConvGeometry geometry{};  ///< forward sets it

  Work prepare(Device device, const Array& x, const Array& weight, const Array& bias) const {
    using C = Compute<T>;
    const ConvGeometry sizes = checked_conv_geometry(x.dims(), weight.dims(), options);
    Work work{{},
              contiguous<T>(device, x),
              converted<T, C>(device, weight),
              checked_vector<C>(device, name, "bias", bias, sizes.out_channels),
              allocate<T>(device, {sizes.batch, sizes.rows.output(), sizes.columns.output(), sizes.out_channels})};
    work.problem = {sizes,
                    work.input.template data<T>(),
                    work.filters.template data<T>(),
                    nullptr,
                    work.shift.template data<C>(),
                    clamp,
                    work.output.template data<T>(),
                    input_norm.as_input<C>(),
                    packed != nullptr ? packed->for_weight<C>(work.filters) : nullptr};
    return work;
  }

  Array forward(ForwardStep& step) {
    if (prepared != nullptr) return finish(step, *prepared);
    const auto device = step.device<Device>();
    const Work work = prepare(device, step.input(0), step.input(1), step.input(2));
    launch(device, work.problem);
    return finish(step, work);
  }

  Array finish(ForwardStep& step, const Work& work) {
    geometry = work.problem.geometry;
    step.keep({keep_if(step.wants(1), work.input), keep_if(step.wants(0), work.filters),
               keep_if(!clamp.is_identity(), work.output), &input_norm.terms});
    input_norm.terms = {};  // recompute can drop only what is kept
    return work.output;
  }

  void backward(BackwardStep& step) const {
    using C = Compute<T>;
    const auto device = step.device<Device>();
    const PendingNorm before{step.kept(3), input_norm.clamp, input_norm.gradient_sums};
    const bool is_pending = output_norm != nullptr && output_norm->x.defined();
    const Array dy = is_pending ? std::exchange(*output_norm, {}).finish(step, geometry, before)
                                : before_clamp<T, Device>(step, clamp, step.kept(2));
    if (!dy.defined()) return;
    if (step.wants(1)) {
      Array dweight = allocate<C>(device, step.dims(1));
      launch(device, ConvBackwardWeight<T>{geometry, step.kept(0).data<T>(), dy.data<T>(), dweight.data<C>(),
                                           before.as_input<C>()});
      step.give(1, std::move(dweight));
    }
    if (step.wants(2)) step.give(2, sum_to<T, C>(device, dy, step.dims(2)));
    if (step.wants(0)) {
      Array dx = allocate<T>(device, step.dims(0));
      launch(device, ConvBackwardInput<T>{geometry, dy.data<T>(), step.kept(1).data<T>(), dx.data<T>()});
      step.give(0, std::move(dx));
    }
  }
};

}  // namespace op

SAMPAN_OPERATION(op::Conv2d<float, Cpu>);

/// A convolution with its inputs, which a fused layer may still change before it runs.
template <Floating T, AnyDevice Device>
struct Convolution {
  Value run(Clamp clamp) && {
    operation.clamp = clamp;
    return apply(std::move(operation), {x, weight, bias});
  }

  op::Conv2d<T, Device> operation;
  const Value* x;
  const Value* weight;
  const Value* bias;
};

template <AnyTensor X, AnyTensor Weight, AnyTensor Bias>
auto prepare_convolution(const X& x, const Weight& weight, const Bias& bias, const Conv2dOptions& options) {
  require_weight_for<X, Weight>();
  require_rank<diagnostic::ChannelsLastImage, 4, X::rank>();
  require_rank<diagnostic::Conv2dWeight, 4, Weight::rank>();
  require_vector_for<X, Bias, extent_of<ShapeOf<Weight>, 0>>();
  return Convolution<ElementOf<X>, DeviceOf<X>>{{options}, &value_of(x), &value_of(weight), &optional_value_of(bias)};
}

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/conv.ipp>
#endif
