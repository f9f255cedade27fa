// bfloat16 convolutions on the processor's own instructions, which multiply pairs (see gemm_16_bit.hpp).
//
// Each pass pairs up the axis that it sums over, and is then the same pass in float with that axis halved: the input's
// channels forward, the output's for dx, and the batch for the weight's gradient.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/engine/cpu/convolution_backward.hpp>
#include <sampan/engine/cpu/gemm_16_bit.hpp>

namespace sampan::detail::cpu::pairs {

template <class C>
inline constexpr DenseKernel<C> kernel{multiply<C, AddPairProducts>, true};

template <class T>
bool is_aligned(const T* data) {
  return reinterpret_cast<std::uintptr_t>(data) % sizeof(float) == 0;
}

/// The kernels that have channels along their lanes take no pairs, so small groups do without, before or after halving.
inline bool has_dense_products(const Groups& groups) {
  return groups.count == 1 || std::min(groups.inputs, groups.outputs) > 8;
}

/// Whether `channels`, which are those of the input or of the output, can be paired.
inline bool suits(const ConvGeometry& geometry, Index channels) {
  return multiplies_pairs() && has_dense_products(Groups::of(geometry)) && channels / geometry.groups % 2 == 0;
}

/// `geometry` is simplified.
inline bool suits_weight_gradient(const ConvGeometry& geometry) {
  return multiplies_pairs() && has_dense_products(Groups::of(geometry)) &&
         (geometry.batch > 1 || is_pointwise(geometry));
}

/// Pairs each even row of a matrix with the next.
template <class T>
void pair_rows(Index rows, Index columns, const T* from, float* to) {
  parallel_for(rows / 2, columns, [&](Range some) {
    for (Index row = some.begin; row < some.end; ++row) {
      const T* const first = from + 2 * row * columns;
      interleave(first, first + columns, columns, 2 * columns, reinterpret_cast<std::uint32_t*>(to + row * columns));
    }
  });
}

/// Pairs each pixel in the first half of a batch with the same one in the second. An odd image is paired with zeros.
template <class T>
class HalvedBatch {
 public:
  HalvedBatch(const T* data, Index images, Index image_pixels, Index channels)
      : source{data, sizeof(T), channels, read, {}, this},
        half_(divide_up(images, 2) * image_pixels),
        paired_(images / 2 * image_pixels),
        zeros_(channels) {
    std::fill_n(zeros_.data(), channels, T{});
  }

  const PixelSource<float> source;

 private:
  static void read(const PixelSource<float>& source, Range pixels, float* to, Index to_stride) {
    const HalvedBatch& batch = *static_cast<const HalvedBatch*>(source.state);
    for (Index pixel = pixels.begin; pixel < pixels.end;) {
      const bool is_paired = pixel < batch.paired_;
      const Index run = is_paired && to_stride == source.channels ? std::min(pixels.end, batch.paired_) - pixel : 1;
      interleave(source.at<T>(pixel), is_paired ? source.at<T>(pixel + batch.half_) : batch.zeros_.data(),
                 run * source.channels, 2 * stream_lead, reinterpret_cast<std::uint32_t*>(to));
      pixel += run;
      to += run * to_stride;
    }
  }

  Index half_;
  Index paired_;
  Scratch<T> zeros_;
};

template <class T>
void differentiate(const ConvBackwardWeight<T>& conv) {
  ConvGeometry geometry = simplified(conv.geometry);
  // Each pixel of a pointwise convolution is as good as an image.
  const bool by_pixels = is_pointwise(geometry);
  Index& images = by_pixels ? geometry.rows.input : geometry.batch;
  const HalvedBatch<T> x(conv.x, images, geometry.input_size() / geometry.in_channels / images, geometry.in_channels);
  const HalvedBatch<T> dy(conv.dy, images, geometry.output_pixels() / images, geometry.out_channels);
  images = divide_up(images, 2);
  convolve_backward_weight<float>(
      {.geometry = geometry, .dy = dy.source, .x = &x.source, .dweight = conv.dweight, .kernel = kernel<Compute<T>>});
}

}  // namespace sampan::detail::cpu::pairs
