// Group norm as a layer.
#pragma once

#include <sampan/nn/init.hpp>
#include <sampan/ops/group_norm.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan::nn {

/// Options of GroupNorm.
struct GroupNormOptions {
  double epsilon = 1e-5;
};

/// Normalises each sample of [batch, ..., Channels] by itself, over each of `Groups` runs of channels.
template <Index Groups, Index Channels, AnyDevice Device = Cpu, Floating T = float>
class GroupNorm {
  using Vector = Tensor<Shape<Channels>, T, Device>;
  static_assert(Groups == dyn || Channels == dyn || (Groups > 0 && Channels % Groups == 0),
                "the channels cannot be divided into that many groups");

 public:
  Parameter<Shape<Channels>, T, Device> weight;  ///< starts at one
  Parameter<Shape<Channels>, T, Device> bias;    ///< starts at zero
  SAMPAN_MEMBERS(weight, bias)

  GroupNorm()
    requires(Groups != dyn && Channels != dyn)
      : GroupNorm(Groups, Channels) {}
  explicit GroupNorm(GroupNormOptions options)
    requires(Groups != dyn && Channels != dyn)
      : GroupNorm(Groups, Channels, options) {}
  /// For sizes that are `dyn`.
  GroupNorm(Index groups, Index channels, GroupNormOptions options = {})
      : weight(Vector::ones({detail::checked_layer_size("GroupNorm", "channels", Channels, channels)})),
        bias(Vector::zeros({channels})),
        groups_(detail::checked_layer_size("GroupNorm", "groups", Groups, groups)),
        epsilon_(detail::checked_not_negative("GroupNorm", "epsilon", options.epsilon)) {
    if (channels % groups != 0) {
      detail::fail<ValueError>("GroupNorm: ", channels, " channels cannot be divided into ", groups, " groups");
    }
  }

  template <AnyTensor X>
  auto operator()(const X& x) const {
    return group_norm(x, groups_, weight, bias, epsilon_);
  }

  std::string describe() const { return detail::text("GroupNorm(", weight.size(), ", ", groups_, " groups)"); }

 private:
  Index groups_;
  double epsilon_;
};

}  // namespace sampan::nn
