// A network's first convolution, as a product of the weight with the image's patches. With so few channels cuDNN has
// only slow kernels.
#pragma once

#include <sampan/engine/cuda/conv_plan.hpp>
#include <sampan/engine/cuda/gemm.cuh>

namespace sampan::detail::nvidia {

/// Writes [pixels, packs] of Packs: what each pixel of y is taken from, in the weight's order, and then zeros.
template <Floating T>
struct CopyPatch {
  /// A SlidingAxis in 32 bits, which a GPU computes in.
  struct Axis {
    int input;
    int output;
    int taps;
    int stride;
    int padding;

    explicit Axis(const SlidingAxis& axis)
        : input(static_cast<int>(axis.input)),
          output(static_cast<int>(axis.output())),
          taps(static_cast<int>(axis.taps)),
          stride(static_cast<int>(axis.stride)),
          padding(static_cast<int>(axis.padding)) {}
  };

  Axis rows;
  Axis columns;
  int channels;
  int packs;
  const T* x;
  Pack<T>* patches;

  SAMPAN_DEVICE void operator()(Index thread) const {
    const int pixel = static_cast<int>(thread) / packs;
    const int first = static_cast<int>(thread) % packs * Pack<T>::size;
    const int line = pixel / columns.output;
    const int top = line % rows.output * rows.stride - rows.padding;
    // One row of taps reads neighbouring elements of a row of the image.
    const int run = columns.taps * channels;
    const int width = columns.input * channels;
    const int left = (pixel % columns.output * columns.stride - columns.padding) * channels;
    const T* const image = x + Index{line / rows.output} * rows.input * width;
    int tap = first / run;
    int along = first % run;
    Pack<T> patch{};
    SAMPAN_DEVICE_UNROLL
    for (int i = 0; i < Pack<T>::size; ++i) {
      const int row = top + tap;
      const int at = left + along;
      if (tap < rows.taps && row >= 0 && row < rows.input && at >= 0 && at < width) {
        patch.values[i] = image[row * width + at];
      }
      if (++along == run) {
        along = 0;
        ++tap;
      }
    }
    patches[thread] = patch;
  }
};

/// Cuts rows short, or lengthens them with zeros.
template <Floating T>
struct ResizeRows {
  const T* from;
  Index from_columns;
  T* to;
  Index to_columns;

  SAMPAN_DEVICE void operator()(Index at) const {
    const Index column = at % to_columns;
    to[at] = column < from_columns ? from[at / to_columns * from_columns + column] : T{};
  }
};

/// False if this way does not suit the pass, or cuBLAS declines. The images are within cuDNN's limit.
template <Floating T>
[[nodiscard]] bool try_in_patches(Cuda device, ConvPass pass, const ConvGeometry& geometry,
                                  const ConvOperands<T>& operands) {
  const auto& [batch, rows, columns, channels, outputs, groups] = geometry;
  const Index pixels = geometry.output_pixels();
  const Index patch = rows.taps * columns.taps * channels;
  const Index padded = round_up(patch, 8);  // for tensor cores
  const auto is_plain = [](const SlidingAxis& axis) {
    return axis.dilation == 1 && axis.padding < axis.taps && axis.stride <= axis.taps;
  };
  // A small image gains nothing. The patches may be much larger than y only while they are small.
  const Index most_elements = Index{1} << (padded <= 4 * outputs ? 28 : 24);
  const bool suits = groups == 1 && channels <= 4 && patch <= 64 && is_plain(rows) && is_plain(columns) &&
                     pixels >= 4096 && pixels * padded <= most_elements;
  if (!suits || pass == ConvPass::backward_input) return false;

  const Scratch<T> patches(pixels * padded, device.memory());
  const Scratch<T> weight(outputs * padded, device.memory());
  using Axis = typename CopyPatch<T>::Axis;
  const auto packs = static_cast<int>(padded / Pack<T>::size);
  for_each_index(device, pixels * packs,
                 CopyPatch<T>{Axis(rows), Axis(columns), static_cast<int>(channels), packs, operands.first,
                              reinterpret_cast<Pack<T>*>(patches.data())});
  const Matrices<T> by_pixel{patches.data(), padded, 1};
  if (pass == ConvPass::forward) {
    for_each_index(device, outputs * padded, ResizeRows<T>{operands.second, patch, weight.data(), padded});
    const Gemm<T> gemm{1, pixels, outputs, padded, by_pixel, {weight.data(), 1, padded}, nullptr, {}, operands.result};
    return try_blas(device, to_column_major(gemm), gemm.c);
  }
  const Gemm<T> gemm{1, outputs, padded, pixels, {operands.second, 1, outputs}, by_pixel, nullptr, {}, weight.data()};
  if (!try_blas(device, to_column_major(gemm), gemm.c)) return false;
  for_each_index(device, outputs * patch, ResizeRows<T>{weight.data(), padded, operands.result, patch});
  return true;
}

}  // namespace sampan::detail::nvidia
