// Batch norm over every axis but the last, alone or fused with a convolution before and an activation after it.
#pragma once

#include <cstdint>
#include <sampan/ops/conv.hpp>

namespace sampan::detail {

struct NormPeers;

/// What a batch-norm layer holds. The vectors are contiguous, with one value for each channel.
struct NormState {
  const Value& weight;
  const Value& bias;
  const Array& running_mean;
  const Array& running_variance;
  const Array& batches;
  bool training;
  double momentum;
  double epsilon;
  const NormPeers* peers = nullptr;  ///< if set, it computes the result
};

/// Takes a training batch's statistics together with other processes. Abstract, so that few programs compile that.
struct SAMPAN_VISIBLE NormPeers {
  virtual ~NormPeers() = default;
  virtual Value normalize(const Value& x, const NormState& state, Clamp clamp) const = 0;
};

/// Tells a recomputed call, if one is under way, what the result depends on. Returns whether this is its second run.
inline bool report_norm(const NormState& state) {
  Watcher* const watcher = thread_context().watcher;
  if (watcher == nullptr) return false;
  watcher->note("batch_norm", state.training ? 1 : 0);
  report_reads("batch_norm", {&state.weight, &state.bias},
               {keep_if(!state.training, state.running_mean), keep_if(!state.training, state.running_variance)});
  return watcher->replaying();
}

/// Takes the same three steps as Convolution.
template <Floating T, AnyDevice Device>
class Normalization {
  using C = Compute<T>;

 public:
  /// Unless it `writes`, the result has the input's array, and its reader must apply `pending()`.
  Normalization(const Array& x, const NormState& state, Clamp clamp, bool writes = true)
      : state_(state),
        clamp_(clamp),
        device_(device_of<Device>("batch_norm", x, state.weight.array)),
        input_(contiguous<T>(device_, x)),
        statistics_(allocate<C>(device_, {2, checked_channels(x.dims(), state)})),
        output_(writes ? allocate<T>(device_, x.dims()) : Array{}) {
    if (report_norm(state) && state.training) discarded_ = zeros<C>(device_, statistics_.dims());
  }

  static Index checked_channels(const Dims& x, const NormState& state) {
    const Index channels = state.running_mean.size();
    if (x.back() != channels)
      fail<ShapeError>("batch_norm: needs ", channels, " channels on the last axis, but the input is ", x);
    for (const Array* vector : {&state.weight.array, &state.bias.array, &state.running_variance}) {
      check_dims("batch_norm", {channels}, vector->dims());
    }
    return channels;
  }

  BatchNormForward<T> problem() const {
    const Index channels = input_.dims().back();
    C* const discarded = discarded_.data<C>();
    const bool learns = discarded == nullptr;
    return {.rows = input_.dims().product(0, input_.rank() - 1),
            .channels = channels,
            .training = state_.training,
            .momentum = state_.momentum,
            .epsilon = state_.epsilon,
            .x = input_.data<T>(),
            .weight = state_.weight.array.template data<C>(),
            .bias = state_.bias.array.template data<C>(),
            .running_mean = learns ? state_.running_mean.template data<C>() : discarded,
            .running_variance = learns ? state_.running_variance.template data<C>() : discarded + channels,
            .batches = learns ? state_.batches.template data<std::int64_t>() : nullptr,
            .clamp = clamp_,
            .mean = statistics_.data<C>(),
            .inverse_std = statistics_.data<C>() + channels,
            .y = output_.data<T>()};
  }

  Value record(const Value& x) const {
    if (state_.training && !discarded_.defined()) {
      for (const Array* buffer : {&state_.running_mean, &state_.running_variance, &state_.batches}) {
        buffer->mark_changed();
      }
    }
    return detail::record<T, Device>(
        "batch_norm", output_.defined() ? output_ : input_, {&x, &state_.weight, &state_.bias},
        {&input_, &state_.weight.array, &state_.bias.array, &statistics_},
        [device = device_, clamp = clamp_, training = state_.training, epsilon = state_.epsilon](BackwardStep& step) {
          const Dims& dims = step.gradient().dims();
          const Index channels = dims.back();
          // Writing over the incoming gradient, when nobody else sees it, saves a pass through memory.
          Array dx;
          if (step.wants(0)) dx = step.gradient().is_exclusive() ? step.gradient() : allocate<T>(device, dims);
          Array dweight = allocate<C>(device, {channels});
          Array dbias = allocate<C>(device, {channels});
          launch(device, BatchNormBackward<T>{.rows = dims.product(0, dims.rank() - 1),
                                              .channels = channels,
                                              .training = training,
                                              .x = step.kept(0).data<T>(),
                                              .dy = step.gradient().data<T>(),
                                              .weight = step.kept(1).data<C>(),
                                              .bias = step.kept(2).data<C>(),
                                              .mean = step.kept(3).data<C>(),
                                              .inverse_std = step.kept(3).data<C>() + channels,
                                              .clamp = clamp,
                                              .dx = dx.data<T>(),
                                              .dweight = dweight.data<C>(),
                                              .dbias = dbias.data<C>(),
                                              .epsilon = epsilon});
          if (step.wants(0)) step.give(0, std::move(dx));
          if (step.wants(1)) step.give(1, std::move(dweight));
          if (step.wants(2)) step.give(2, std::move(dbias));
        });
  }

  /// After the launch, on the CPU. The weight and the bias are copied, so that the reader's backward does not mind if
  /// another optimizer has moved them.
  PendingNorm pending() const {
    if (output_.defined()) return {};
    const BatchNormForward<T> norm = problem();
    const Array terms = allocate<C>(device_, {3, norm.channels});
    for (Index channel = 0; channel < norm.channels; ++channel) {
      terms.data<C>()[channel] = norm.mean[channel];
      terms.data<C>()[norm.channels + channel] = norm.inverse_std[channel] * norm.weight[channel];
      terms.data<C>()[2 * norm.channels + channel] = norm.bias[channel];
    }
    return {terms, clamp_};
  }

  Value run(const Value& x) const {
    launch(device_, problem());
    return record(x);
  }

 private:
  NormState state_;
  Clamp clamp_;
  Device device_;
  Array input_;
  Array statistics_;  ///< the mean, then the inverse deviation
  Array output_;
  Array discarded_;  ///< moves in place of the running statistics when a batch is recomputed
};

struct FoldedScale {
  double epsilon;
  template <class L>
  SAMPAN_HD L operator()(const L& weight, const L& variance) const {
    return weight / sqrt(variance + epsilon);
  }
};

struct FoldedShift {
  template <class L>
  SAMPAN_HD L operator()(const L& conv_bias, const L& mean, const L& scale, const L& bias) const {
    return fma(conv_bias - mean, scale, bias);
  }
};

/// In inference, batch norm is a scale and a shift, which the convolution applies as it writes.
template <Floating T, AnyDevice Device>
Value conv_with_folded_norm(const Convolution<T, Device>& conv, const NormState& state, Clamp clamp) {
  using C = Compute<T>;
  const Device device = device_of<Device>("batch_norm", conv.output(), state.weight.array);
  const Dims channels{Normalization<T, Device>::checked_channels(conv.output().dims(), state)};
  report_norm(state);
  const Array scale = map<C>(device, channels, FoldedScale{state.epsilon}, state.weight.array, state.running_variance);
  const Array conv_bias = conv.shift().defined() ? conv.shift() : zeros<C>(device, channels);
  const Array shift = map<C>(device, channels, FoldedShift{}, conv_bias, state.running_mean, scale, state.bias.array);
  ConvForward<T> problem = conv.problem(clamp);
  problem.scale = scale.data<C>();
  problem.shift = shift.data<C>();
  launch(device, problem);
  return {conv.output()};
}

/// With `pending`, whose reader must be a convolution, the norm may be left to that: see InputNorm.
template <Floating T, AnyDevice Device>
Value conv_batch_norm(const Convolution<T, Device>& conv, const NormState& state, Clamp clamp,
                      PendingNorm* pending = nullptr) {
  if (state.peers != nullptr) return state.peers->normalize(conv.run({}), state, clamp);
  if (values_are_observed()) {
    const Value convolved = conv.run({});
    return Normalization<T, Device>(conv.output(), state, clamp).run(convolved);
  }
  const ObservedSection section("conv2d + batch_norm");
  const Value convolved = conv.record({});
  if (!state.training && !needs_gradient({&convolved, &state.weight, &state.bias}))
    return conv_with_folded_norm(conv, state, clamp);
  // cuDNN cannot normalise as it reads, and a 16-bit result would miss a rounding.
  const bool defers = pending != nullptr && std::same_as<Device, Cpu> && std::same_as<T, Compute<T>>;
  const Normalization<T, Device> norm(conv.output(), state, clamp, !defers);
  if (state.training) {
    launch(conv.device(), ConvBatchNormForward<T>{conv.problem({}), norm.problem()});
  } else {
    launch(conv.device(), conv.problem({}));
    launch(conv.device(), norm.problem());
  }
  Value result = norm.record(convolved);
  if (defers) *pending = norm.pending();
  return result;
}

}  // namespace sampan::detail
