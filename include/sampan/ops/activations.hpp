// Activations, applied to each element.
#pragma once

#include <sampan/engine/functors/activations.hpp>
#include <sampan/ops/elementwise.hpp>

namespace sampan {

/// max(x, 0).
template <AnyTensor X>
auto relu(const X& x) {
  return detail::apply_floating("relu", detail::functor::Rectify{{.low = 0}}, x);
}

/// min(max(x, 0), 6).
template <AnyTensor X>
auto relu6(const X& x) {
  return detail::apply_floating("relu6", detail::functor::Rectify{{.low = 0, .high = 6}}, x);
}

/// x above zero, and slope * x below.
template <AnyTensor X>
auto leaky_relu(const X& x, double slope = 0.01) {
  return detail::apply_floating("leaky_relu", detail::functor::LeakyRelu{slope}, x);
}

/// x above zero, and alpha (exp(x) - 1) below.
template <AnyTensor X>
auto elu(const X& x, double alpha = 1) {
  return detail::apply_floating("elu", detail::functor::Elu{alpha}, x);
}

/// 1 / (1 + exp(-x)).
template <AnyTensor X>
auto sigmoid(const X& x) {
  return detail::apply_floating("sigmoid", detail::functor::Sigmoid{}, x);
}

/// The hyperbolic tangent.
template <AnyTensor X>
auto tanh(const X& x) {
  return detail::apply_floating("tanh", detail::functor::Tanh{}, x);
}

/// x / (1 + |x|).
template <AnyTensor X>
auto softsign(const X& x) {
  return detail::apply_floating("softsign", detail::functor::Softsign{}, x);
}

/// log(1 + exp(x)).
template <AnyTensor X>
auto softplus(const X& x) {
  return detail::apply_floating("softplus", detail::functor::Softplus{}, x);
}

/// x sigmoid(x).
template <AnyTensor X>
auto silu(const X& x) {
  return detail::apply_floating("silu", detail::functor::Silu{}, x);
}

/// x times the normal distribution function of x.
template <AnyTensor X>
auto gelu(const X& x) {
  return detail::apply_floating("gelu", detail::functor::Gelu{}, x);
}

/// The tanh approximation of GELU, which GPT-2 uses.
template <AnyTensor X>
auto gelu_tanh(const X& x) {
  return detail::apply_floating("gelu_tanh", detail::functor::GeluTanh{}, x);
}

}  // namespace sampan
