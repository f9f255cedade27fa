// Activations as layers, for Sequential. ops/activations.hpp has the formulas.
#pragma once

#include <sampan/ops/activations.hpp>
#include <sampan/ops/softmax.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan::nn {

/// `relu` as a layer.
struct Relu {
  auto operator()(const AnyTensor auto& x) const { return relu(x); }
};

/// `relu6` as a layer.
struct Relu6 {
  auto operator()(const AnyTensor auto& x) const { return relu6(x); }
};

/// `leaky_relu` as a layer.
struct LeakyRelu {
  double slope = 0.01;
  SAMPAN_MEMBERS()

  auto operator()(const AnyTensor auto& x) const { return leaky_relu(x, slope); }
  std::string describe() const { return detail::text("LeakyRelu(", slope, ")"); }
};

/// `elu` as a layer.
struct Elu {
  double alpha = 1;
  SAMPAN_MEMBERS()

  auto operator()(const AnyTensor auto& x) const { return elu(x, alpha); }
  std::string describe() const { return detail::text("Elu(", alpha, ")"); }
};

/// `sigmoid` as a layer.
struct Sigmoid {
  auto operator()(const AnyTensor auto& x) const { return sigmoid(x); }
};

/// `tanh` as a layer.
struct Tanh {
  auto operator()(const AnyTensor auto& x) const { return tanh(x); }
};

/// `softsign` as a layer.
struct Softsign {
  auto operator()(const AnyTensor auto& x) const { return softsign(x); }
};

/// `softplus` as a layer.
struct Softplus {
  auto operator()(const AnyTensor auto& x) const { return softplus(x); }
};

/// `silu` as a layer.
struct Silu {
  auto operator()(const AnyTensor auto& x) const { return silu(x); }
};

/// `gelu` as a layer.
struct Gelu {
  auto operator()(const AnyTensor auto& x) const { return gelu(x); }
};

/// `gelu_tanh` as a layer.
struct GeluTanh {
  auto operator()(const AnyTensor auto& x) const { return gelu_tanh(x); }
};

/// Along the last axis.
struct Softmax {
  auto operator()(const AnyTensor auto& x) const { return softmax(x); }
};

/// Along the last axis.
struct LogSoftmax {
  auto operator()(const AnyTensor auto& x) const { return log_softmax(x); }
};

}  // namespace sampan::nn
