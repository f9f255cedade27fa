// Depthwise filters, in segments of three taps along a row. Neighbouring windows share columns, so a tile of four loads
// each input of a segment once, and padding is a pointer to zeros instead of a copy of the image.
#pragma once

#include <algorithm>
#include <sampan/engine/cpu/bands.hpp>

namespace sampan::detail::cpu {

/// One row of outputs.
template <class C>
struct DepthwiseLine {
  /// With two registers of channels, which are a cache line under AVX2, four pixels' sums leave room for six taps.
  static constexpr int tile_pixels = 4;
  static constexpr int taps = 3;
  static constexpr Index most_segments = 32;

  static bool suits(const Windows& windows) {
    const Sweep& columns = windows.columns;
    return columns.taps >= taps && columns.dilation == 1 && columns.stride <= 2 && columns.outputs >= tile_pixels &&
           windows.rows.taps * divide_up(columns.taps, taps) <= most_segments && windows.channels >= lane_width<C>();
  }

  const Windows& windows;
  WindowRows<C> rows;
  const C* zeros;    ///< a pixel of them
  const C* filters;  ///< [rows.taps, columns.taps, channels]
  C* out;
  Index out_stride;
  Epilogue<C> epilogue;
};

template <int Stride, class C>
void convolve_depthwise_line(const DepthwiseLine<C>& shared_line) {
  with_lanes<C>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    using Line = DepthwiseLine<C>;
    constexpr int span = (Line::tile_pixels - 1) * Stride + Line::taps;
    // A local copy, which the stores cannot alias, stays in registers.
    const Line line = shared_line;
    const Index channels = line.windows.channels;
    const Index outputs = line.windows.columns.outputs;
    const bool finishes = !line.epilogue.is_identity();
    const Index width = line.windows.columns.taps;
    Index targets[Line::tile_pixels];
    fill_offsets(targets, Line::tile_pixels, line.out_stride);

    // A row's last segment can have fewer taps.
    struct Segment {
      const C* row;
      Index first_tap;
      const C* filters;
    };
    Segment segments[Line::most_segments];
    Index count = 0;
    for (Index row = 0; row < line.rows.count; ++row) {
      for (Index tap = 0; tap < width; tap += Line::taps) {
        segments[count++] = {line.rows.data + row * line.rows.stride, tap,
                             line.filters + ((line.rows.first_tap + row) * width + tap) * channels};
      }
    }
    const C* pixels[Line::most_segments][span];
    Index filled_at = -1;  // the first column of the tile that `pixels` was filled for, if that had no padding

    for (Index next = 0; next < outputs; next += Line::tile_pixels) {
      const Index first = std::min(next, outputs - Line::tile_pixels);  // the last tile overlaps the one before it
      const Index left = first * Stride - line.rows.padding;
      const bool is_interior = left >= 0 && left + span + width - Line::taps <= line.rows.width;
      const bool refills = !is_interior || filled_at < 0;
      const Index shift = refills ? 0 : (left - filled_at) * channels;
      if (refills) filled_at = is_interior ? left : -1;
      for (Index segment = 0; refills && segment < count; ++segment) {
        SAMPAN_UNROLL
        for (int i = 0; i < span; ++i) {
          const Index column = left + segments[segment].first_tap + i;
          const bool is_inside = column >= 0 && column < line.rows.width;
          pixels[segment][i] = is_inside ? segments[segment].row + column * channels : line.zeros;
        }
      }
      for (Index channel = 0; channel < channels; channel += 2 * L::width) {
        // A tile takes a cache line from each of many pixels, which some processors fail to see as a stream. So each
        // asks for its share of the next tile's output, and of the input rows that the line above did not read.
        constexpr Index share = Line::tile_pixels * 2 * L::width;
        const Index asked = channel * Line::tile_pixels;
        prefetch<share>(line.out, (first + Line::tile_pixels) * line.out_stride + asked);
        SAMPAN_UNROLL
        for (int back = 1; back <= Stride; ++back) {
          const Index row = (line.rows.count - back) * line.rows.stride;
          prefetch<share * Stride>(line.rows.data, row + (left + span) * channels + asked * Stride);
        }

        const Registers<L, 2> run{std::min(channel, channels - L::width), std::min(channel + 2 * L::width, channels)};
        Tile<L, Line::tile_pixels, Registers<L, 2>> tile;
        tile.clear();
        for (Index segment = 0; segment < count; ++segment) {
          const C* const filters = segments[segment].filters;
          if (const Index taps = width - segments[segment].first_tap; taps < Line::taps) {
            for (Index tap = 0; tap < taps; ++tap) {
              SAMPAN_UNROLL
              for (int j = 0; j < 2; ++j) {
                const L weight = run.load(filters + tap * channels, j);
                SAMPAN_UNROLL
                for (int pixel = 0; pixel < Line::tile_pixels; ++pixel) {
                  const L value = run.load(pixels[segment][pixel * Stride + tap] + shift, j);
                  tile.sums[pixel][j] = fma(value, weight, tile.sums[pixel][j]);
                }
              }
            }
            continue;
          }
          SAMPAN_UNROLL
          for (int j = 0; j < 2; ++j) {
            L weights[Line::taps];
            SAMPAN_UNROLL
            for (int tap = 0; tap < Line::taps; ++tap) weights[tap] = run.load(filters + tap * channels, j);
            SAMPAN_UNROLL
            for (int i = 0; i < span; ++i) {
              const L value = run.load(pixels[segment][i] + shift, j);
              SAMPAN_UNROLL
              for (int pixel = 0; pixel < Line::tile_pixels; ++pixel) {
                const int tap = i - pixel * Stride;
                if (tap >= 0 && tap < Line::taps) tile.sums[pixel][j] = fma(value, weights[tap], tile.sums[pixel][j]);
              }
            }
          }
        }
        if (finishes) tile.finish(line.epilogue, run);
        tile.store(line.out + first * line.out_stride, targets, run);
      }
    }
  });
}

template <class C>
SAMPAN_NOINLINE void convolve_depthwise_line(const DepthwiseLine<C>& line) {
  line.windows.columns.stride == 1 ? convolve_depthwise_line<1>(line) : convolve_depthwise_line<2>(line);
}

}  // namespace sampan::detail::cpu
