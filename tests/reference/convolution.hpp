// The plain convolutions.
#pragma once

#include <cstddef>
#include <sampan/engine/problems/convolution.hpp>
#include <vector>
#include "reference/batch_norm.hpp"
#include "reference/device.hpp"

namespace sampan::detail {
namespace reference {

/// Calls `term(x, weight, y)` with the three positions of every product in the convolution.
template <class Term>
void for_each_conv_term(const ConvGeometry& geometry, const Term& term) {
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
        for (Index in = 0; in < inputs; ++in) {
          term(source + out / outputs * inputs + in, (out * taps + tap) * inputs + in,
               pixel * geometry.out_channels + out);
        }
      }
    }
  }
}

}  // namespace reference

template <Floating T>
void launch(Reference /*device*/, const ConvForward<T>& conv) {
  std::vector<double> sums(static_cast<std::size_t>(conv.geometry.output_size()));
  reference::for_each_conv_term(conv.geometry, [&](Index x, Index weight, Index y) {
    sums[y] += convert<double>(conv.x[x]) * convert<double>(conv.weight[weight]);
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
  reference::for_each_conv_term(conv.geometry, [&](Index x, Index weight, Index y) {
    sums[x] += convert<double>(conv.dy[y]) * convert<double>(conv.weight[weight]);
  });
  for (std::size_t x = 0; x < sums.size(); ++x) conv.dx[x] = convert<T>(sums[x]);
}

template <Floating T>
void launch(Reference /*device*/, const ConvBackwardWeight<T>& conv) {
  std::vector<double> sums(static_cast<std::size_t>(conv.geometry.weight_size()));
  reference::for_each_conv_term(conv.geometry, [&](Index x, Index weight, Index y) {
    sums[weight] += convert<double>(conv.dy[y]) * convert<double>(conv.x[x]);
  });
  for (std::size_t weight = 0; weight < sums.size(); ++weight) conv.dweight[weight] = convert<Compute<T>>(sums[weight]);
}

}  // namespace sampan::detail
