// Convolutions on the CPU.
#pragma once

#include <algorithm>
#include <concepts>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/batch_norm.hpp>
#include <sampan/engine/cpu/conv_norm_backward.hpp>
#include <sampan/engine/cpu/convolution_backward.hpp>
#include <sampan/engine/cpu/correlation.hpp>
#include <sampan/engine/cpu/pairs.hpp>
#include <sampan/engine/cpu/widened.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/convolution.hpp>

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

/// A ConvForward, whatever its element type.
template <class C>
struct ForwardPass {
  ConvGeometry geometry;  ///< simplified
  const PixelSource<C>& x;
  const C* weight;
  const C* packed;  ///< optional
  Epilogue<C> epilogue;
  const PixelSink<C>& y;
  DenseKernel<C> kernel{};
};

template <class C>
SAMPAN_NOINLINE void convolve(const ForwardPass<C>& conv) {
  const ConvGeometry& geometry = conv.geometry;
  const Filters<C> filters = forward_filters<C>(geometry);
  const Scratch<C> own(conv.packed != nullptr ? 0 : filters.size());
  if (conv.packed == nullptr) pack_forward_filters(geometry, conv.weight, own.data());
  const C* const packed = conv.packed != nullptr ? conv.packed : own.data();
  if (sliding::suits(geometry)) return sliding::convolve(geometry, conv.x, packed, conv.epilogue, conv.y);

  const Windows windows = input_windows(geometry);
  const Index row_size = windows.columns.outputs * geometry.out_channels;
  const PixelStrides strides{windows.rows.outputs * row_size, row_size, geometry.out_channels};
  correlate<C>({windows, conv.x, filters, packed, conv.y, 0, strides, conv.epilogue, conv.kernel});
}

template <Floating T>
void convolve(const ConvForward<T>& conv, const BandObserver& observer) {
  using C = Compute<T>;
  ConvGeometry geometry = simplified(conv.geometry);
  const PixelSink<C> y(conv.y, geometry.out_channels, observer);
  const Epilogue<C> epilogue{conv.scale, conv.shift, conv.clamp};
  if constexpr (std::same_as<T, bfloat16>) {
    if (pairs::suits(geometry, geometry.in_channels) && conv.input_norm.is_identity() && conv.packed == nullptr &&
        pairs::is_aligned(conv.x) && pairs::is_aligned(conv.weight)) {
      geometry.in_channels /= 2;
      return convolve<C>({geometry, PixelSource<C>::of(reinterpret_cast<const C*>(conv.x), geometry.in_channels),
                          reinterpret_cast<const C*>(conv.weight), nullptr, epilogue, y, pairs::kernel<C>});
    }
  }
  const WideInput<T> weight(conv.weight, geometry.weight_size());
  convolve<C>({geometry, PixelSource<C>::of(conv.x, geometry.in_channels, conv.input_norm), weight.data(), conv.packed,
               epilogue, y});
}

}  // namespace cpu

template <Floating T>
void launch(Cpu /*device*/, const ConvForward<T>& conv) {
  if (conv.geometry.batch > 0) cpu::convolve<T>(conv, {});
}

template <std::floating_point C>
void launch(Cpu /*device*/, const ConvPack<C>& pack) {
  const Array packed(Cpu::memory(), dtype_of<C>, {cpu::forward_filters<C>(pack.geometry).size()});
  cpu::pack_forward_filters(pack.geometry, pack.weight, packed.data<C>());
  *pack.packed = packed;
}

template <Floating T>
void launch(Cpu /*device*/, const ConvBatchNormForward<T>& both) {
  using C = Compute<T>;
  const Index channels = both.norm.channels;
  cpu::SharedMoments<C> moments(channels, num_threads());
  // A 16-bit output is measured after it is rounded, since those are the values that backward will see.
  const auto see = [&](int part, Index first, Index pixels) {
    moments[part].add(both.conv.y + first, pixels, channels);
  };
  if (both.conv.geometry.batch > 0) cpu::convolve<T>(both.conv, cpu::BandObserver::of(see));
  cpu::normalize(both.norm, both.norm.training ? &moments.merged() : nullptr);
}

template <Floating T>
void launch(Cpu /*device*/, const ConvBackwardInput<T>& conv) {
  using C = Compute<T>;
  if (conv.geometry.batch == 0) return;
  ConvGeometry geometry = cpu::simplified(conv.geometry);
  const cpu::PixelSink<C> dx(conv.dx, geometry.in_channels);
  if constexpr (std::same_as<T, bfloat16>) {
    if (cpu::pairs::suits(geometry, geometry.out_channels) && cpu::pairs::is_aligned(conv.dy)) {
      const Scratch<C> weight(geometry.weight_size() / 2);
      cpu::pairs::pair_rows(geometry.out_channels, geometry.weight_size() / geometry.out_channels, conv.weight,
                            weight.data());
      geometry.out_channels /= 2;
      return cpu::convolve_backward_input<C>(
          {.geometry = geometry,
           .dy = cpu::PixelSource<C>::of(reinterpret_cast<const C*>(conv.dy), geometry.out_channels),
           .weight = weight.data(),
           .dx = &dx,
           .kernel = cpu::pairs::kernel<C>});
    }
  }
  const cpu::WideInput<T> weight(conv.weight, geometry.weight_size());
  cpu::convolve_backward_input<C>(
      {geometry, cpu::PixelSource<C>::of(conv.dy, geometry.out_channels), weight.data(), &dx});
}

template <Floating T>
void launch(Cpu /*device*/, const ConvBackwardWeight<T>& conv) {
  using C = Compute<T>;
  const ConvGeometry geometry = cpu::simplified(conv.geometry);
  const Index inputs = geometry.in_channels;
  const Index outputs = geometry.out_channels;
  if (conv.geometry.batch == 0) {
    std::fill_n(conv.dweight, geometry.weight_size(), C{});
    return;
  }
  if constexpr (std::same_as<T, C>) {
    if (cpu::is_pointwise(geometry) && geometry.groups == 1) {
      return cpu::multiply_in_parallel<C>({outputs,
                                           inputs,
                                           geometry.output_pixels(),
                                           {conv.dy, 1, outputs},
                                           {conv.x, inputs, 1},
                                           conv.dweight,
                                           inputs,
                                           {},
                                           conv.input_norm});
    }
  } else if constexpr (std::same_as<T, bfloat16>) {
    if (cpu::pairs::suits_weight_gradient(geometry) && conv.input_norm.is_identity())
      return cpu::pairs::differentiate(conv);
  }
  const auto x = cpu::PixelSource<C>::of(conv.x, inputs, conv.input_norm);
  cpu::convolve_backward_weight<C>(
      {.geometry = geometry, .dy = cpu::PixelSource<C>::of(conv.dy, outputs), .x = &x, .dweight = conv.dweight});
}

SAMPAN_PREBUILT_KERNEL(ConvForward);
SAMPAN_PREBUILT_KERNEL(ConvBatchNormForward);
SAMPAN_PREBUILT_KERNEL(ConvBackwardInput);
SAMPAN_PREBUILT_KERNEL(ConvBackwardWeight);
SAMPAN_PREBUILT(void launch(Cpu, const ConvPack<float>&));
SAMPAN_PREBUILT(void launch(Cpu, const ConvPack<double>&));

}  // namespace sampan::detail
