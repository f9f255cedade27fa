// Normalisation layers.
#pragma once

#include <cstdint>
#include <memory>
#include <sampan/nn/init.hpp>
#include <sampan/nn/mode.hpp>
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
  /// Whether it follows the mode even with its weight and bias frozen, as PyTorch's does.
  bool learns_when_frozen = false;
};

/// Normalises each channel of [batch, ..., Channels] over all the other axes: by the batch's own statistics in
/// training, and by the running ones in eval mode or while its weight and bias are frozen. A training batch with one
/// value a channel gives the bias, and leaves the running statistics alone, as does one whose statistics are not
/// finite.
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
  SAMPAN_LEFT_OUT(mode_)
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
    if (!(detail::is_within(options.momentum, 0, 1) && detail::is_finite(options.epsilon) && options.epsilon > 0)) {
      detail::fail<ValueError>("BatchNorm: needs a momentum from 0 to 1 and a positive epsilon, but got ",
                               options.momentum, " and ", options.epsilon);
    }
  }

  template <AnyTensor X>
  auto operator()(const X& x) const {
    return forward(x, {});
  }

  bool training() const { return mode_.training(); }
  void set_training(bool training) { mode_.set_training(training); }
  std::string describe() const { return detail::text("BatchNorm(", weight.size(), ")"); }

 private:
  template <AnyTensor X>
  detail::NormState state_for() const {
    static_assert(X::rank >= 2, "batch norm needs [batch, ..., channels]");
    detail::require_weight_for<X, Vector>();
    detail::require_extent<diagnostic::BatchNormChannels, Channels, detail::extent_of<detail::ShapeOf<X>, -1>>();
    using detail::value_of;
    const auto is_frozen = [](const detail::Value& value) { return value.node != nullptr && value.node->frozen; };
    const bool is_fixed = is_frozen(value_of(weight)) && is_frozen(value_of(bias)) && !options_.learns_when_frozen;
    const bool learns = !is_fixed && mode_.trains("BatchNorm");
    const detail::TensorCopier* const replica = detail::thread_context().replica;
    if (learns && replica != nullptr && !replica->has_made(value_of(running_mean).array)) {
      detail::fail<ValueError>(
          "BatchNorm: all replicas would write this one's statistics at once; put a captured module in eval mode, or "
          "make it part of the replicated model");
    }
    return {value_of(weight),
            value_of(bias),
            value_of(running_mean).array,
            value_of(running_var).array,
            value_of(num_batches_tracked).array,
            learns,
            options_.momentum,
            options_.epsilon,
            learns ? peers_.get() : nullptr};
  }

  template <AnyTensor X>
  auto forward(const X& x, detail::Clamp clamp) const {
    const detail::Value& input = detail::value_of(x);
    const detail::NormState state = state_for<X>();
    return detail::tensor_like<X>(detail::batch_norm_value<detail::ElementOf<X>, Device>(input, state, clamp));
  }

  BatchNormOptions options_;
  Mode mode_;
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
    if (!(options.epsilon >= 0 && detail::is_finite(options.epsilon))) {
      detail::fail<ValueError>("LayerNorm: needs a finite epsilon of 0 or more, but got ", options.epsilon);
    }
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
