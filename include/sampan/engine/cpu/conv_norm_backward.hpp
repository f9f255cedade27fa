// A convolution's backward pass between two batch norms, on the CPU.
//
// Batch norm's backward is a pass for two sums, and one that applies them. Here the second pass of the norm after the
// convolution is made as dy is read, and the first pass of the norm before it as dx is written.
#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <sampan/engine/cpu/batch_norm.hpp>
#include <sampan/engine/cpu/convolution_backward.hpp>
#include <sampan/engine/prebuilt.hpp>

namespace sampan::detail::cpu {

template <std::floating_point C>
struct ConvNormBackward {
  ConvGeometry geometry;
  const C* x;
  InputNorm<C> input_norm;
  const C* weight;  ///< for dx
  const C* y;       ///< the convolution's result
  const C* dy;      ///< the gradient of the result of the norm after it
  NormGradient<C> output_norm;
  C* dx;  ///< optional
  C* dweight;
  double* input_sums;  ///< optional, with dx: the totals of the GradientSums of `input_norm`
};

/// Other convolutions read dy once for each gradient, so it is better to finish that first.
inline bool reads_dy_once(const ConvGeometry& geometry, bool wants_dx) {
  if (geometry.batch == 0) return false;
  return sliding::suits(geometry) || pointwise::suits(geometry) || (!wants_dx && !is_pointwise(geometry));
}

/// SumWindows over dy, SumTaps and the input's GradientSums in one, so that x and dx pass through the caches once.
template <class C>
struct SumAllGradients {
  static constexpr int tap_arrays = 2;
  static constexpr bool only_reads_taps = false;
  static constexpr int lines = 1;
  const C* taps;
  const C* x;
  InputNorm<C> norm;
  C* dx;
  C* tap_sums;
  BlockSums<C> norm_sums;

  template <class L, int Height, int Width, class Channels, class Prefetcher>
  SAMPAN_INLINE void pass(const DepthwiseLine<C>& line, const LineSegment& segment, Index first_row,
                          const Channels& channels, Prefetcher& prefetcher) const {
    static_assert(Channels::width == 1);
    const auto load = [&](const C* pixel) SAMPAN_INLINE_LAMBDA { return channels.load(pixel + channels.first, 0); };
    const auto* const row = line.rows.data() + first_row;
    const C* gradients[Height];
    L weights[Height][Width];
    L terms[Height][Width];
    L sums[Width];    // of the windows that have this step under their tap j
    L inputs[Width];  // the normalised x of those windows
    SAMPAN_UNROLL
    for (int i = 0; i < Height; ++i) {
      gradients[i] = row[i].inputs;
      SAMPAN_UNROLL
      for (int j = 0; j < Width; ++j) {
        weights[i][j] = load(taps + row[i].first_tap + j * line.tap_stride);
        terms[i][j] = sums[j] = inputs[j] = L(0);
      }
    }
    const L mean = load(norm.mean);
    const L scale = load(norm.scale);
    const L bias = load(norm.bias);
    L passed = 0;
    L products = 0;
    const bool is_last = first_row + Height == line.row_count;
    for (const LineStep& step : segment.steps) {
      prefetcher.step();
      shift_in(inputs, step.beginning >= 0 ? norm.clamp(fma(load(x + step.beginning) - mean, scale, bias)) : L(0));
      if (const Index at = step.input; at >= 0) [[likely]] {
        SAMPAN_UNROLL
        for (int i = 0; i < Height; ++i) {
          const L gradient = held(load(gradients[i] + at));
          SAMPAN_UNROLL
          for (int j = 0; j < Width; ++j) {
            sums[j] = fma(gradient, weights[i][j], sums[j]);
            terms[i][j] = fma(gradient, inputs[j], terms[i][j]);
          }
        }
      }
      if (const Index at = step.ending; at >= 0) [[likely]] {
        if (first_row > 0) sums[Width - 1] += load(dx + at);
        channels.store(dx + at + channels.first, 0, sums[Width - 1]);
        if (is_last) {
          const L gradient = norm.clamp.backward(inputs[Width - 1], sums[Width - 1]);
          passed += gradient;
          products = fma(gradient, load(x + at) - mean, products);
        }
      }
      shift_in(sums, L(0));
    }
    if (is_last) norm_sums.add(channels.first, passed, products);
    SAMPAN_UNROLL
    for (int i = 0; i < Height; ++i) {
      SAMPAN_UNROLL
      for (int j = 0; j < Width; ++j) {
        C* const tap = tap_sums + row[i].first_tap + j * line.tap_stride;
        channels.store(tap + channels.first, 0, load(tap) + terms[i][j]);
      }
    }
  }
};

/// For depthwise filters three taps wide, since the registers hold no more.
template <class C>
void slide_between_norms(const ConvNormBackward<C>& conv, const PixelSource<C>& dy, const GradientSums<C>& norm_sums) {
  const ConvGeometry& geometry = conv.geometry;
  const Index height = geometry.rows.input;
  const Index width = geometry.columns.input;
  const Index channels = geometry.in_channels;
  const Index size = width * channels;
  const Index tap_count = geometry.weight_size() / channels;
  const Scratch<C> taps(geometry.weight_size());
  transpose(channels, tap_count, conv.weight, tap_count, taps.data(), channels);
  const int parts = line_parts(input_windows(geometry), Groups::of(geometry));
  const WeightSums<C> sums(geometry.weight_size(), parts);
  parallel_parts(parts, [&](int part) {
    sliding::GradientWindows<C> windows(geometry, dy);
    C* const own = sums.cleared(part);
    CarriedSums<C> carried(own, 1, sums.size(), 0);
    const Range share = share_of(geometry.batch * height, part, parts);
    for (Index at = share.begin; at < share.end; ++at) {
      DepthwiseLine<C>& line = windows.of(at / height, at % height);
      line.ahead = {ByteRange::of(conv.x, sizeof(C), (at + 1) * size, size),
                    ByteRange::of(conv.dx, sizeof(C), (at + 1) * size, size),
                    {}};
      C* const dx = conv.dx + at * size;
      if (line.row_count == 0) {
        std::fill_n(dx, size, C{});
        continue;
      }
      carried.make_room(divide_up(width, 8));
      slide_with_width<3>(line, line.segments.front(),
                          SumAllGradients<C>{taps.data(), conv.x + at * size, conv.input_norm, dx, own,
                                             norm_sums.block_for(part, width)});
    }
    carried.finish();
  });
  sums.collect(channels, conv.dweight);
}

/// It `reads_dy_once`.
template <class C>
SAMPAN_NOINLINE void conv_norm_backward(const ConvNormBackward<C>& conv) {
  const ConvGeometry geometry = simplified(conv.geometry);
  const auto x = PixelSource<C>::of(conv.x, geometry.in_channels, conv.input_norm);
  auto dy = PixelSource<C>::of(conv.dy, geometry.out_channels);
  dy.state = &conv.output_norm;
  dy.second = conv.y;
  dy.convert = [](const PixelSource<C>& source, Range pixels, C* to, Index to_stride) {
    const C* const y = static_cast<const C*>(source.second) + pixels.begin * source.channels;
    norm_input_gradients(*static_cast<const NormGradient<C>*>(source.state), pixels.size(), source.channels, y,
                         source.template at<C>(pixels.begin), to, to_stride);
  };
  if (conv.dx == nullptr)
    return convolve_backward_weight<C>({.geometry = geometry, .dy = dy, .x = &x, .dweight = conv.dweight});

  std::optional<GradientSums<C>> sums;
  if (conv.input_sums != nullptr) sums.emplace(conv.input_norm, geometry.in_channels, num_threads());
  const auto see = [&](int part, Index first, Index pixels) {
    sums->add(part, pixels, conv.x + first, conv.dx + first);
  };
  const PixelSink<C> dx(conv.dx, geometry.in_channels, sums ? BandObserver::of(see) : BandObserver{});
  const ConvGradients<C> job{geometry, dy, conv.weight, &dx, &x, conv.dweight};
  if (!sliding::suits(geometry)) {
    pointwise::differentiate(job);
  } else if (sums && geometry.columns.taps == 3) {
    slide_between_norms(conv, dy, *sums);
  } else {
    sliding::differentiate(job);
  }
  if (sums) sums->write_totals(conv.input_sums);
}

SAMPAN_PREBUILT(void conv_norm_backward(const ConvNormBackward<float>&));
SAMPAN_PREBUILT(void conv_norm_backward(const ConvNormBackward<double>&));

}  // namespace sampan::detail::cpu
