// Layers that shrink channels-last images.
#pragma once

#include <sampan/nn/conv.hpp>
#include <sampan/ops/pool.hpp>
#include <sampan/ops/reshape.hpp>
#include <string>

namespace sampan::nn {

/// As in `MaxPool2d<2>` or `MaxPool2d<Window{.size = 3, .stride = 2, .padding = 1}>`.
template <WindowOrSize auto W>
struct MaxPool2d {
  auto operator()(const AnyTensor auto& x) const { return max_pool2d<W>(x); }
  std::string describe() const {
    return detail::text("MaxPool2d(", detail::describe_window(detail::complete_window(W, true)), ")");
  }
};

/// `avg_pool2d` as a layer.
template <WindowOrSize auto W>
struct AvgPool2d {
  bool count_padding = true;  ///< whether the padding counts in the divisor, as in PyTorch
  SAMPAN_MEMBERS()

  auto operator()(const AnyTensor auto& x) const { return avg_pool2d<W>(x, {.count_padding = count_padding}); }
  std::string describe() const {
    return detail::text("AvgPool2d(", detail::describe_window(detail::complete_window(W, true)), ")");
  }
};

/// [batch, height, width, channels] to [batch, channels].
struct GlobalAvgPool2d {
  auto operator()(const AnyTensor auto& x) const { return global_avg_pool2d(x); }
};

/// [batch, height, width, channels] to [batch, channels].
struct GlobalMaxPool2d {
  auto operator()(const AnyTensor auto& x) const { return global_max_pool2d(x); }
};

/// [batch, ...] to [batch, features]. By default, images are listed channel by channel, as PyTorch lists them.
struct Flatten {
  FlattenOrder order = FlattenOrder::channels_first;
  SAMPAN_MEMBERS()

  auto operator()(const AnyTensor auto& x) const { return flatten(x, order); }
};

}  // namespace sampan::nn
