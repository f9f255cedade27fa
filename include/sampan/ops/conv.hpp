// Two-dimensional convolution of channels-last images.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <sampan/ops/linear.hpp>
#include <sampan/ops/window.hpp>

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

/// An InputNorm's mean, scale and bias as the rows of one array on the CPU. Without that, it does nothing.
struct PendingNorm {
  Array terms{};
  Clamp clamp{};

  template <class C>
  InputNorm<C> as_input() const {
    if (!terms.defined()) return {};
    const Index channels = terms.dims().back();
    return {terms.data<C>(), terms.data<C>() + channels, terms.data<C>() + 2 * channels, clamp};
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
                       version_ == weight.storage().version() && set_ == instruction_set();
    return holds ? packed_.data<C>() : nullptr;
  }

 private:
  Array packed_;
  std::weak_ptr<const Storage> source_;
  std::uint64_t version_ = 0;
  InstructionSet set_ = InstructionSet::baseline;
};

/// One convolution, in three steps that a fused operation can take separately: check and allocate; launch `problem`;
/// record.
template <Floating T, AnyDevice Device>
class Convolution {
  using C = Compute<T>;

 public:
  Convolution(const Value& x, const Value& weight, const Value& bias, const Conv2dOptions& options)
      : x_(&x),
        weight_(&weight),
        bias_(&bias),
        device_(device_of<Device>("conv2d", x.array, weight.array, bias.array)),
        geometry_(checked_geometry(x.dims(), weight.dims(), options)),
        input_(contiguous<T>(device_, x.array)),
        filters_(converted<T, C>(device_, weight.array)),
        shift_(checked_vector<C>(device_, "conv2d", "bias", bias.array, geometry_.out_channels)),
        output_(allocate<T>(
            device_, {geometry_.batch, geometry_.rows.output(), geometry_.columns.output(), geometry_.out_channels})) {}

  Device device() const { return device_; }
  const Array& shift() const { return shift_; }
  const Array& output() const { return output_; }

  /// The input's array is from before `norm`, and its node from after it.
  void normalize_input(const PendingNorm& norm) { input_norm_ = norm; }
  void offer(const PackedWeight& packed) { packed_ = packed.for_weight<C>(filters_); }

  ConvForward<T> problem(Clamp clamp) const {
    return {geometry_, input_.data<T>(),  filters_.data<T>(),        nullptr, shift_.data<C>(),
            clamp,     output_.data<T>(), input_norm_.as_input<C>(), packed_};
  }

  Value record(Clamp clamp) const {
    return detail::record<T, Device>(
        "conv2d", output_, {x_, weight_, bias_},
        {keep_if(weight_->requires_grad(), input_), keep_if(x_->requires_grad(), filters_),
         keep_if(!clamp.is_identity(), output_), &input_norm_.terms},
        [clamp, input_clamp = input_norm_.clamp, device = device_, geometry = geometry_, x_dims = input_.dims(),
         weight_dims = filters_.dims()](BackwardStep& step) {
          const Array dy = before_clamp<T>(device, clamp, step.kept(2), step.gradient());
          if (step.wants(1)) {
            Array dweight = allocate<C>(device, weight_dims);
            launch(device, ConvBackwardWeight<T>{geometry, step.kept(0).data<T>(), dy.data<T>(), dweight.data<C>(),
                                                 PendingNorm{step.kept(3), input_clamp}.as_input<C>()});
            step.give(1, std::move(dweight));
          }
          if (step.wants(2)) step.give(2, sum_to<T, C>(device, dy, {geometry.out_channels}));
          if (step.wants(0)) {
            Array dx = allocate<T>(device, x_dims);
            launch(device, ConvBackwardInput<T>{geometry, dy.data<T>(), step.kept(1).data<T>(), dx.data<T>()});
            step.give(0, std::move(dx));
          }
        });
  }

  Value run(Clamp clamp) const {
    launch(device_, problem(clamp));
    return record(clamp);
  }

 private:
  static ConvGeometry checked_geometry(const Dims& x, const Dims& weight, const Conv2dOptions& options) {
    const Window window{{weight[1], weight[2]}, options.stride, options.padding, options.dilation};
    if (options.groups < 1 || weight.product() == 0 || weight[0] % options.groups != 0) {
      fail<ValueError>("conv2d: the filters ", weight, " cannot be divided into ", options.groups, " groups");
    }
    if (x[3] != weight[3] * options.groups) {
      fail<ShapeError>("conv2d: needs ", weight[3] * options.groups, " channels, but the input is ", x,
                       "; images are [batch, height, width, channels]");
    }
    check_window("conv2d", window, x);
    return {x[0], along_rows(window, x[1]), along_columns(window, x[2]), x[3], weight[0], options.groups};
  }

  const Value* x_;
  const Value* weight_;
  const Value* bias_;
  Device device_;
  ConvGeometry geometry_;
  Array input_;
  Array filters_;
  Array shift_;
  Array output_;
  PendingNorm input_norm_;
  const C* packed_ = nullptr;
};

template <AnyTensor X, AnyTensor Weight, AnyTensor Bias>
auto prepare_convolution(const X& x, const Weight& weight, const Bias& bias, const Conv2dOptions& options) {
  require_weight_for<X, Weight>();
  require_rank<diagnostic::ChannelsLastImage, 4, X::rank>();
  require_rank<diagnostic::Conv2dWeight, 4, Weight::rank>();
  require_vector_for<X, Bias, extent_of<ShapeOf<Weight>, 0>>();
  return Convolution<ElementOf<X>, DeviceOf<X>>(value_of(x), value_of(weight), optional_value_of(bias), options);
}

}  // namespace detail

/// x is [batch, height, width, in], weight is [out, rows, columns, in / groups], and bias is [out] or `{}`.
template <AnyTensor X, AnyTensor Weight, AnyTensor Bias = detail::NoBias<Weight>>
auto conv2d(const X& x, const Weight& weight, const Bias& bias = {}, const Conv2dOptions& options = {}) {
  using Result =
      Shape<detail::extent_of<detail::ShapeOf<X>, 0>, dyn, dyn, detail::extent_of<detail::ShapeOf<Weight>, 0>>;
  return detail::tensor_like<X, Result>(detail::prepare_convolution(x, weight, bias, options).run({}));
}

}  // namespace sampan
