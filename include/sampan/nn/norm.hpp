// Normalisation layers.
#pragma once

#include <cstdint>
#include <memory>
#include <sampan/nn/init.hpp>
#include <sampan/ops/batch_norm.hpp>
#include <sampan/ops/layer_norm.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan {

namespace diagnostic {
struct BatchNormChannels;
}

namespace detail {
struct Fusion;
struct NormAccess;
}  // namespace detail

namespace nn {

/// Options of BatchNorm.
struct BatchNormOptions {
  double momentum = 0.1;  ///< how far each batch moves the running statistics
  double epsilon = 1e-5;
};

/// Normalises each channel of [batch, ..., Channels] over all the other axes: by the batch's own statistics in
/// training, and by the running ones in eval mode. A training batch with one value a channel gives the bias, and
/// leaves the running statistics alone, as does one whose statistics are not finite.
template <Index Channels, AnyDevice Device = Cpu, Floating T = float>
class BatchNorm {
  using Vector = Tensor<Shape<Channels>, T, Device>;

 public:
  Parameter<Shape<Channels>, T, Device> weight;  ///< starts at one
  Parameter<Shape<Channels>, T, Device> bias;    ///< starts at zero
  Buffer<Shape<Channels>, T, Device> running_mean;
  Buffer<Shape<Channels>, T, Device> running_var;  ///< unbiased
  Buffer<Shape<>, std::int64_t, Device> num_batches_tracked;
  SAMPAN_MEMBERS(weight, bias, running_mean, running_var, num_batches_tracked)
  /// One example's output depends on the others, so optim::Dpsgd refuses this layer.
  static constexpr bool mixes_examples = true;

  BatchNorm()
    requires(Channels != dyn)
      : BatchNorm(Channels) {}
  explicit BatchNorm(BatchNormOptions options)
    requires(Channels != dyn)
      : BatchNorm(Channels, options) {}
  explicit BatchNorm(Index channels, BatchNormOptions options = {})
      : weight(Vector::ones({detail::checked_layer_size("BatchNorm", "channels", Channels, channels)})),
        bias(Vector::zeros({channels})),
        running_mean(Vector::zeros({channels})),
        running_var(Vector::ones({channels})),
        num_batches_tracked(Tensor<Shape<>, std::int64_t, Device>::zeros()),
        options_(options) {
    if (!(options.momentum >= 0 && options.momentum <= 1 && options.epsilon > 0)) {
      detail::fail<ValueError>("BatchNorm: needs a momentum from 0 to 1 and a positive epsilon, but got ",
                               options.momentum, " and ", options.epsilon);
    }
  }

  template <AnyTensor X>
  auto operator()(const X& x) const {
    return forward(x, {});
  }

  bool training() const { return training_; }
  void set_training(bool training) { training_ = training; }
  std::string describe() const { return detail::text("BatchNorm(", weight.size(), ")"); }

 private:
  template <AnyTensor X>
  detail::NormState state_for() const {
    static_assert(X::rank >= 2, "batch norm needs [batch, ..., channels]");
    detail::require_weight_for<X, Vector>();
    detail::require_extent<diagnostic::BatchNormChannels, Channels, detail::extent_of<detail::ShapeOf<X>, -1>>();
    using detail::value_of;
    const detail::TensorCopier* const replica = detail::thread_context().replica;
    if (training_ && replica != nullptr && !replica->has_made(value_of(running_mean).array)) {
      detail::fail<ValueError>(
          "BatchNorm: all replicas would write this one's statistics at once; put a captured module in eval mode, or "
          "make it part of the replicated model");
    }
    return {value_of(weight),
            value_of(bias),
            value_of(running_mean).array,
            value_of(running_var).array,
            value_of(num_batches_tracked).array,
            training_,
            options_.momentum,
            options_.epsilon,
            training_ ? peers_.get() : nullptr};
  }

  template <AnyTensor X>
  auto forward(const X& x, detail::Clamp clamp) const {
    const detail::Value& input = detail::value_of(x);
    const detail::NormState state = state_for<X>();
    return detail::tensor_like<X>(detail::batch_norm_value<detail::ElementOf<X>, Device>(input, state, clamp));
  }

  BatchNormOptions options_;
  bool training_ = true;
  std::shared_ptr<const detail::NormPeers> peers_;  ///< set by dist::synchronize_batch_norm

  friend detail::Fusion;
  friend detail::NormAccess;
};

/// Options of LayerNorm.
struct LayerNormOptions {
  double epsilon = 1e-5;
  bool bias = true;
};

/// Normalises each row of [..., Features] by itself.
template <Index Features, AnyDevice Device = Cpu, Floating T = float>
class LayerNorm {
  using Vector = Tensor<Shape<Features>, T, Device>;

 public:
  Parameter<Shape<Features>, T, Device> weight;  ///< starts at one
  Parameter<Shape<Features>, T, Device> bias;    ///< starts at zero
  SAMPAN_MEMBERS(weight, bias)

  LayerNorm()
    requires(Features != dyn)
      : LayerNorm(Features) {}
  explicit LayerNorm(LayerNormOptions options)
    requires(Features != dyn)
      : LayerNorm(Features, options) {}
  explicit LayerNorm(Index features, LayerNormOptions options = {})
      : weight(Vector::ones({detail::checked_layer_size("LayerNorm", "features", Features, features)})),
        epsilon_(options.epsilon) {
    if (options.bias) bias = decltype(bias)(Vector::zeros({features}));
  }

  template <AnyTensor X>
  auto operator()(const X& x) const {
    return layer_norm(x, weight, bias, epsilon_);
  }

  std::string describe() const { return detail::text("LayerNorm(", weight.size(), ")"); }

 private:
  double epsilon_;
};

}  // namespace nn
}  // namespace sampan
