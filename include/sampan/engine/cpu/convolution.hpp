// Convolutions on the CPU.
#pragma once

#include <algorithm>
#include <concepts>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/batch_norm.hpp>
#include <sampan/engine/cpu/convolution_backward.hpp>
#include <sampan/engine/cpu/correlation.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/convolution.hpp>
#include <vector>

namespace sampan::detail {
namespace cpu {

template <class C>
Filters<C> forward_filters(const ConvGeometry& geometry) {
  return {Groups::of(geometry), geometry.rows.taps * geometry.columns.taps};
}

template <class C>
SAMPAN_NOINLINE void pack_forward_filters(const ConvGeometry& geometry, const C* weight, C* packed) {
  const Groups groups = Groups::of(geometry);
  const Index filter_size = geometry.weight_size() / geometry.out_channels;
  const auto matrix = [&](Index tap) { return MatrixView<C>{weight + tap * groups.inputs, 1, filter_size}; };
  forward_filters<C>(geometry).pack(groups.outputs * filter_size, matrix, packed);
}

template <class C>
SAMPAN_NOINLINE void convolve(const ConvForward<C>& conv, const BandObserver<C>& observer = {}) {
  const ConvGeometry geometry = simplified(conv.geometry);
  const Windows windows = input_windows(geometry);
  const Filters<C> filters = forward_filters<C>(geometry);
  const Scratch<C> packed(conv.packed != nullptr ? 0 : filters.size());
  if (conv.packed == nullptr) pack_forward_filters(geometry, conv.weight, packed.data());

  const Index row_size = windows.columns.outputs * geometry.out_channels;
  const PixelStrides strides{windows.rows.outputs * row_size, row_size, geometry.out_channels};
  correlate<C>({windows,
                conv.x,
                filters,
                conv.packed != nullptr ? conv.packed : packed.data(),
                conv.y,
                strides,
                {conv.scale, conv.shift, conv.clamp},
                observer,
                conv.input_norm});
}

/// Convolves, and returns the statistics of the output's channels.
template <class C>
SAMPAN_NOINLINE Moments<C> convolve_and_measure(const ConvForward<C>& conv) {
  struct State {
    Index channels;
    std::vector<Moments<C>> parts;
  };
  const ConvGeometry geometry = simplified(conv.geometry);
  State state{geometry.out_channels, {}};
  const auto parts = static_cast<std::size_t>(line_parts(input_windows(geometry), Groups::of(geometry)));
  state.parts.reserve(parts);
  while (state.parts.size() < parts) state.parts.emplace_back(state.channels);

  const auto see = [](void* erased, int part, const C* band, Index pixels) {
    State& own = *static_cast<State*>(erased);
    own.parts[static_cast<std::size_t>(part)].add(band, pixels, own.channels);
  };
  convolve<C>(conv, {see, &state});
  for (std::size_t part = 1; part < parts; ++part) state.parts.front().merge(state.parts[part]);
  return std::move(state.parts.front());
}

}  // namespace cpu

template <Floating T>
void launch(Cpu /*device*/, const ConvForward<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  if (geometry.batch == 0) return;
  const cpu::WideInput<T> x(conv.x, geometry.input_size());
  const cpu::WideInput<T> weight(conv.weight, geometry.weight_size());
  const cpu::WideOutput<T> y(conv.y, geometry.output_size());
  cpu::convolve<Compute<T>>(
      {geometry, x.data(), weight.data(), conv.scale, conv.shift, conv.clamp, y.data(), conv.input_norm, conv.packed});
  y.commit();
}

template <std::floating_point C>
void launch(Cpu /*device*/, const ConvPack<C>& pack) {
  const Array packed(Cpu::memory(), dtype_of<C>, {cpu::forward_filters<C>(pack.geometry).size()});
  cpu::pack_forward_filters(pack.geometry, pack.weight, packed.data<C>());
  *pack.packed = packed;
}

template <Floating T>
void launch(Cpu device, const ConvBatchNormForward<T>& both) {
  // A 16-bit output is measured after it is rounded, since those are the values that backward will see.
  if constexpr (std::same_as<T, Compute<T>>) {
    if (both.conv.geometry.batch > 0) return cpu::normalize_with(both.norm, cpu::convolve_and_measure(both.conv));
  }
  launch(device, both.conv);
  launch(device, both.norm);
}

template <Floating T>
void launch(Cpu /*device*/, const ConvBackwardInput<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  if (geometry.batch == 0) return;
  const cpu::WideInput<T> dy(conv.dy, geometry.output_size());
  const cpu::WideInput<T> weight(conv.weight, geometry.weight_size());
  const cpu::WideOutput<T> dx(conv.dx, geometry.input_size());
  cpu::convolve_backward_input<Compute<T>>({geometry, dy.data(), weight.data(), dx.data()});
  dx.commit();
}

template <Floating T>
void launch(Cpu /*device*/, const ConvBackwardWeight<T>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  if (geometry.batch == 0) {
    std::fill_n(conv.dweight, geometry.weight_size(), Compute<T>{});
    return;
  }
  const cpu::WideInput<T> x(conv.x, geometry.input_size());
  const cpu::WideInput<T> dy(conv.dy, geometry.output_size());
  cpu::convolve_backward_weight<Compute<T>>({geometry, x.data(), dy.data(), conv.dweight, conv.input_norm});
}

SAMPAN_PREBUILT_KERNEL(ConvForward);
SAMPAN_PREBUILT_KERNEL(ConvBatchNormForward);
SAMPAN_PREBUILT_KERNEL(ConvBackwardInput);
SAMPAN_PREBUILT_KERNEL(ConvBackwardWeight);
SAMPAN_PREBUILT(void launch(Cpu, const ConvPack<float>&));
SAMPAN_PREBUILT(void launch(Cpu, const ConvPack<double>&));

}  // namespace sampan::detail
