// The bodies of ops/conv_transpose.hpp.
#pragma once

#include <sampan/ops/conv_transpose.hpp>

namespace sampan::detail {

inline SlidingAxis checked_reversed(const SlidingAxis& axis, Index output_padding, const Dims& x) {
  if (!is_valid(axis) || output_padding < 0 || output_padding >= axis.stride) {
    fail<ValueError>("conv_transpose2d: size, stride and dilation must be positive, no padding negative, and the ",
                     "output padding less than the stride, but they are ", axis.taps, ", ", axis.stride, ", ",
                     axis.dilation, ", ", axis.padding, " and ", output_padding);
  }
  const SlidingAxis result = reversed(axis, output_padding);
  if (axis.input < 1 || result.input < 1) {
    fail<ShapeError>("conv_transpose2d: a padding of ", axis.padding, " leaves nothing of the output for ", x);
  }
  return result;
}

SAMPAN_BODY ConvGeometry reversed_geometry(const Dims& x, const Dims& weight, const ConvTranspose2dOptions& options) {
  if (options.groups < 1 || weight.product() == 0 || weight[0] % options.groups != 0) {
    fail<ValueError>("conv_transpose2d: the filters ", weight, " cannot be divided into ", options.groups, " groups");
  }
  if (x[3] != weight[0]) {
    fail<ShapeError>("conv_transpose2d: needs ", weight[0], " channels, but the input is ", x,
                     "; images are [batch, height, width, channels]");
  }
  const Window window{{weight[1], weight[2]}, options.stride, options.padding, options.dilation};
  return {x[0],
          checked_reversed(along_rows(window, x[1]), options.output_padding.rows, x),
          checked_reversed(along_columns(window, x[2]), options.output_padding.columns, x),
          weight[3] * options.groups,
          weight[0],
          options.groups};
}

}  // namespace sampan::detail
