// The bodies of nn/conv.hpp.
#pragma once

#include <sampan/nn/conv.hpp>

namespace sampan::detail {

SAMPAN_BODY std::string describe_window(const Window& window) {
  const auto both = [](Size2d size) {
    return size.rows == size.columns ? text(size.rows) : text(size.rows, "x", size.columns);
  };
  std::string out = text(window.size.rows, "x", window.size.columns);
  if (window.stride != Size2d(1)) out += text(", stride ", both(window.stride));
  if (window.padding != Size2d(0)) out += text(", padding ", both(window.padding));
  if (window.dilation != Size2d(1)) out += text(", dilation ", both(window.dilation));
  return out;
}

SAMPAN_BODY void check_conv_channels(const char* layer, ChannelCounts declared, ChannelCounts given, Index groups) {
  checked_layer_size(layer, "in", declared.in, given.in);
  checked_layer_size(layer, "out", declared.out, given.out);
  if (groups < 1 || given.in % groups != 0 || given.out % groups != 0) {
    fail<ValueError>(layer, ": ", given.in, " input and ", given.out, " output channels cannot be divided into ",
                     groups, " groups");
  }
}

}  // namespace sampan::detail
