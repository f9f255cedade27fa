// The plain convolutions.
#pragma once

#include <cstddef>
#include <sampan/engine/problems/convolution.hpp>
#include <vector>
#include "reference/batch_norm.hpp"
#include "reference/device.hpp"
#include "reference/runs.hpp"

namespace sampan::detail {
namespace reference {

/// Covers every product in the convolution with calls of `run(x, weight, y, count)`: `count` neighbours in x, and as
/// many in the weight, meet in one element of y.
template <class Run>
void for_each_conv_run(const ConvGeometry& geometry, const Run& run) {
  const SlidingAxis& rows = geometry.rows;
  const SlidingAxis& columns = geometry.columns;
  const Index inputs = geometry.in_channels / geometry.groups;
  const Index outputs = geometry.out_channels / geometry.groups;
  const Index taps = rows.taps * columns.taps;
  for (Index pixel = 0; pixel < geometry.output_pixels(); ++pixel) {
    const Index image = pixel / columns.output() / rows.output();
    const Index top = pixel / columns.output() % rows.output() * rows.stride - rows.padding;
    const Index left = pixel % columns.output() * columns.stride - columns.padding;
    for (Index tap = 0; tap < taps; ++tap) {
      const Index row = top + tap / columns.taps * rows.dilation;
      const Index column = left + tap % columns.taps * columns.dilation;
      if (row < 0 || row >= rows.input || column < 0 || column >= columns.input) continue;
      const Index source = ((image * rows.input + row) * columns.input + column) * geometry.in_channels;
      for (Index out = 0; out < geometry.out_channels; ++out) {
        run(source + out / outputs * inputs, (out * taps + tap) * inputs, pixel * geometry.out_channels + out, inputs);
      }
    }
  }
}

}  // namespace reference

template <Floating T>
void launch(Reference /*device*/, const ConvForward<T>& conv) {
  std::vector<double> sums(static_cast<std::size_t>(conv.geometry.output_size()));
  const auto xs = reference::in_doubles(conv.x, conv.geometry.input_size());
  const auto weights = reference::in_doubles(conv.weight, conv.geometry.weight_size());
  reference::for_each_conv_run(conv.geometry, [&](Index x, Index weight, Index y, Index count) {
    sums[y] = reference::add_products(sums[y], xs.data() + x, weights.data() + weight, count);
  });
  for (Index y = 0; y < conv.geometry.output_size(); ++y) {
    const Index channel = y % conv.geometry.out_channels;
    if (conv.scale != nullptr) sums[y] *= conv.scale[channel];
    if (conv.shift != nullptr) sums[y] += conv.shift[channel];
    conv.y[y] = convert<T>(conv.clamp(Lane<double>(sums[y])).value);
  }
}

template <Floating T>
void launch(Reference device, const ConvBatchNormForward<T>& both) {
  launch(device, both.conv);
  launch(device, both.norm);
}

template <Floating T>
void launch(Reference /*device*/, const ConvBackwardInput<T>& conv) {
  std::vector<double> sums(static_cast<std::size_t>(conv.geometry.input_size()));
  const auto dys = reference::in_doubles(conv.dy, conv.geometry.output_size());
  const auto weights = reference::in_doubles(conv.weight, conv.geometry.weight_size());
  reference::for_each_conv_run(conv.geometry, [&](Index x, Index weight, Index y, Index count) {
    reference::add_multiples(sums.data() + x, dys[y], weights.data() + weight, count);
  });
  for (std::size_t x = 0; x < sums.size(); ++x) conv.dx[x] = convert<T>(sums[x]);
}

template <Floating T>
void launch(Reference /*device*/, const ConvBackwardWeight<T>& conv) {
  std::vector<double> sums(static_cast<std::size_t>(conv.geometry.weight_size()));
  const auto dys = reference::in_doubles(conv.dy, conv.geometry.output_size());
  const auto xs = reference::in_doubles(conv.x, conv.geometry.input_size());
  reference::for_each_conv_run(conv.geometry, [&](Index x, Index weight, Index y, Index count) {
    reference::add_multiples(sums.data() + weight, dys[y], xs.data() + x, count);
  });
  for (std::size_t weight = 0; weight < sums.size(); ++weight) conv.dweight[weight] = convert<Compute<T>>(sums[weight]);
}

}  // namespace sampan::detail
