// The bodies of ops/conv.hpp.
#pragma once

#include <sampan/ops/conv.hpp>

namespace sampan::detail {

SAMPAN_BODY ConvGeometry checked_conv_geometry(const Dims& x, const Dims& weight, const Conv2dOptions& options) {
  const Window window{{weight[1], weight[2]}, options.stride, options.padding, options.dilation};
  if (options.groups < 1 || weight.product() == 0 || weight[0] % options.groups != 0) {
    fail<ValueError>("conv2d: the filters ", weight, " cannot be divided into ", options.groups, " groups");
  }
  if (x[3] != weight[3] * options.groups) {
    fail<ShapeError>("conv2d: needs ", weight[3] * options.groups, " channels, but the input is ", x,
                     "; images are [batch, height, width, channels]");
  }
  check_window("conv2d", window, x);
  return {x[0], along_rows(window, x[1]), along_columns(window, x[2]), x[3], weight[0], options.groups};
}

}  // namespace sampan::detail
