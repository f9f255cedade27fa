// The root-mean-square norm as a layer.
#pragma once

#include <sampan/nn/init.hpp>
#include <sampan/ops/rms_norm.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan::nn {

/// Options of RmsNorm.
struct RmsNormOptions {
  double epsilon = 1e-6;  ///< PyTorch's default is the element type's own, 1.1920929e-7 for float
};

/// Scales each row of [..., Features] to a mean square of one.
template <Index Features, AnyDevice Device = Cpu, Floating T = float>
class RmsNorm {
 public:
  Parameter<Shape<Features>, T, Device> weight;  ///< starts at one
  SAMPAN_MEMBERS(weight)

  RmsNorm()
    requires(Features != dyn)
      : RmsNorm(Features) {}
  explicit RmsNorm(RmsNormOptions options)
    requires(Features != dyn)
      : RmsNorm(Features, options) {}
  explicit RmsNorm(Index features, RmsNormOptions options = {})
      : weight(Tensor<Shape<Features>, T, Device>::ones(
            {detail::checked_layer_size("RmsNorm", "features", Features, features)})),
        epsilon_(detail::checked_not_negative("RmsNorm", "epsilon", options.epsilon)) {}

  template <AnyTensor X>
  auto operator()(const X& x) const {
    return rms_norm(x, weight, epsilon_);
  }

  std::string describe() const { return detail::text("RmsNorm(", weight.size(), ")"); }

 private:
  double epsilon_;
};

}  // namespace sampan::nn
