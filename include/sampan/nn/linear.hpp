// The fully connected layer.
#pragma once

#include <sampan/nn/init.hpp>
#include <sampan/ops/linear.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan::nn {

/// Options of Linear.
struct LinearOptions {
  bool bias = true;
};

/// [..., In] to [..., Out]. Weight and bias start uniform within 1 / sqrt(In).
template <Index In, Index Out, AnyDevice Device = Cpu, Floating T = float>
struct Linear {
  Parameter<Shape<Out, In>, T, Device> weight;
  Parameter<Shape<Out>, T, Device> bias;
  SAMPAN_MEMBERS(weight, bias)

  Linear()
    requires(In != dyn && Out != dyn)
      : Linear(In, Out) {}
  explicit Linear(LinearOptions options)
    requires(In != dyn && Out != dyn)
      : Linear(In, Out, options) {}
  /// For sizes that are `dyn`.
  Linear(Index in, Index out, LinearOptions options = {})
      : weight(detail::default_weights<decltype(weight)>(
            {detail::checked_layer_size("Linear", "out", Out, out), detail::checked_layer_size("Linear", "in", In, in)},
            in)) {
    if (options.bias) bias = decltype(bias)(detail::default_weights<decltype(bias)>({out}, in));
  }

  template <AnyTensor X>
  auto operator()(const X& x) const {
    return detail::apply_linear(x, weight, bias, {});
  }

  std::string describe() const { return detail::text("Linear(", weight.dims()[1], " -> ", weight.dims()[0], ")"); }
};

}  // namespace sampan::nn
