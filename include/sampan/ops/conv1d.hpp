// One-dimensional convolution of channels-last signals.
#pragma once

#include <sampan/ops/conv.hpp>
#include <sampan/ops/reshape.hpp>

namespace sampan {

/// Options of conv1d.
struct Conv1dOptions {
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
  Index groups = 1;
};

namespace diagnostic {
struct ChannelsLastSignal;
struct Conv1dWeight;
}  // namespace diagnostic

/// x is [batch, length, in], weight is [out, taps, in / groups], and bias is [out] or `{}`.
template <AnyTensor X, AnyTensor Weight, AnyTensor Bias = detail::NoBias<Weight>>
auto conv1d(const X& x, const Weight& weight, const Bias& bias = {}, const Conv1dOptions& options = {}) {
  detail::require_rank<diagnostic::ChannelsLastSignal, 3, X::rank>();
  detail::require_rank<diagnostic::Conv1dWeight, 3, Weight::rank>();
  const Dims dims = detail::value_of(x).dims();
  const Dims filters = detail::value_of(weight).dims();
  const detail::SlidingAxis axis{dims[1], filters[1], options.stride, options.padding, options.dilation};
  if (options.groups > 0 && detail::is_valid(axis) && (dims[2] != filters[2] * options.groups || !detail::fits(axis))) {
    detail::fail<ShapeError>("conv1d: needs ", filters[2] * options.groups, " channels and, with its padding, ",
                             axis.span(), " positions, but the input is ", dims,
                             "; signals are [batch, length, channels]");
  }
  return squeeze<1>(conv2d(unsqueeze<1>(x), unsqueeze<1>(weight), bias,
                           {{1, options.stride}, {0, options.padding}, {1, options.dilation}, options.groups}));
}

}  // namespace sampan
