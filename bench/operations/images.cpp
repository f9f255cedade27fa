// The cases on images, and attention.
#include "cases.hpp"

void bench::add_image_cases(Cases& cases) {
  BENCH_CASE(ImageOperands, "contiguous:channels-first", contiguous(permute<0, 3, 1, 2>(in.x)));
  BENCH_CASE(ImageOperands, "flatten", flatten(in.x));
  BENCH_CASE(ImageOperands, "conv2d", conv2d(in.x, in.filters, {}, {.padding = 1}));
  BENCH_CASE(ImageOperands, "conv2d:depthwise", conv2d(in.x, in.depthwise, {}, {.padding = 2, .groups = in.channels}));
  BENCH_CASE(ImageOperands, "conv1d", conv1d(select<0>(in.x, 0), in.taps));
  BENCH_CASE(ImageOperands, "conv_transpose2d", conv_transpose2d(in.x, in.filters, {}, {.stride = 2}));
  BENCH_CASE(ImageOperands, "max_pool2d", max_pool2d<2>(in.x));
  BENCH_CASE(ImageOperands, "avg_pool2d", avg_pool2d<2>(in.x));
  BENCH_CASE(ImageOperands, "global_avg_pool2d", global_avg_pool2d(in.x));
  BENCH_CASE(ImageOperands, "global_max_pool2d", global_max_pool2d(in.x));
  BENCH_CASE(ImageOperands, "adaptive_avg_pool2d", adaptive_avg_pool2d<7>(in.x));
  BENCH_CASE(ImageOperands, "adaptive_max_pool2d", adaptive_max_pool2d<7>(in.x));
  BENCH_CASE(ImageOperands, "upsample2d", upsample2d<2>(in.x));
  BENCH_CASE(ImageOperands, "interpolate2d", interpolate2d(in.x, 40, Interpolation::bilinear));
  BENCH_CASE(ImageOperands, "group_norm",
             group_norm(in.x, in.channels / 8 + (in.channels < 8 ? 1 : 0), in.scale, in.scale));
  BENCH_CASE(ImageOperands, "attention", attention(in.x, in.y, in.y));
  BENCH_CASE(ImageOperands, "attention:causal", attention(in.x, in.y, in.y, {.causal = true}));
  BENCH_CASE(ImageOperands, "attention:one-query", attention(in.query, in.x, in.y));
}
