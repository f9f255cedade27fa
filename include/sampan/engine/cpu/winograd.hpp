// Dense 3x3 convolutions by Winograd's method. A band of tiles is transformed, multiplied as 16 matrices, and
// transformed back. Bands are short, so that as much of that as possible stays in the cache.
#pragma once

#include <algorithm>
#include <concepts>
#include <sampan/engine/cpu/correlation.hpp>
#include <sampan/engine/cpu/winograd_transform.hpp>

namespace sampan::detail::cpu::winograd {

/// With fewer channels the transforms cost what the products save. With more, or with small images, the transformed
/// filters are too large for the use that they get. The batch has no say, so that a sample's result does not depend on
/// it.
inline bool suits(const Windows& windows, const Groups& groups) {
  const auto plain = [](const Sweep& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1 && axis.outputs >= 8;
  };
  return plain(windows.rows) && plain(windows.columns) && groups.count == 1 &&
         std::min(groups.inputs, groups.outputs) >= 32 && groups.inputs * groups.outputs <= Index{128} * 256;
}

/// A weight's gradient also pays for 16 matrices of sums in each thread.
inline bool suits_gradient(const Windows& windows, const Groups& groups) {
  return suits(windows, groups) && windows.lines() * windows.columns.outputs >= 4 * (groups.inputs + groups.outputs);
}

/// Squares of `taps` pixels, two apart, one for each tile of the outputs of `windows`.
inline Windows tiles_of(Windows windows, Index taps) {
  for (Sweep* axis : {&windows.rows, &windows.columns}) {
    *axis = {axis->input, divide_up(axis->outputs, 2), taps, 2, axis->padding, 1};
  }
  return windows;
}

inline int tile_parts(const Windows& windows, const Groups& groups) {
  return static_cast<int>(std::min<Index>(line_parts(windows, groups), tiles_of(windows, side).lines()));
}

/// Eight register tiles of rows pay for each pass over the filters, and keep the planes small.
inline constexpr Index band_tiles = 48;

/// 16 matrices. An odd number of cache lines lies between their rows and between them, which reaches every cache set.
template <class C>
class Planes {
 public:
  Planes(Index rows, Index columns)
      : pitch_(round_up(columns, 16) | 16), stride_(rows * pitch_ | 16), values_(planes * stride_) {}

  Index pitch() const { return pitch_; }
  Index stride() const { return stride_; }
  C* plane(int number) const { return values_.data() + number * stride_; }
  /// One row of each.
  template <class T = C>
  Square<T> square(Index row) const {
    return {values_.data() + row * pitch_, side * stride_, stride_};
  }

 private:
  Index pitch_;
  Index stride_;
  Scratch<C> values_;
};

/// One thread's walk over a range of lines of tiles, which leaves each band transformed.
template <class Step, class C>
class TransformedBands {
 public:
  TransformedBands(const Bands<C>& bands, Range lines, Index channels)
      : planes(bands.most_pixels(), channels),
        bands_(bands),
        reader_(bands, lines),
        channels_(channels),
        windows_(bands.most_pixels()) {
    bands.fill_window_offsets(windows_.data());
  }

  bool done() const { return reader_.done(); }

  SAMPAN_NOINLINE Band<C> next(Lookahead& lookahead) {
    const Band<C> band = reader_.next();
    const PixelStrides strides = bands_.strides();
    for (Index tile = 0; tile < band.pixels; ++tile) {
      transform<Step, C>(channels_, {band.data + windows_[tile], strides.row, strides.column}, planes.square(tile));
    }
    if (!done()) bands_.look_past(band, lookahead);
    return band;
  }

  const Planes<C> planes;

 private:
  const Bands<C>& bands_;
  BandReader<C> reader_;
  Index channels_;
  Scratch<Index> windows_;
};

/// Transforms a band's sums into the job's output, which is dense.
template <class C>
void write_band(const Correlation<C>& job, const Band<C>& band, const Planes<C>& sums, C* buffer, int part) {
  const Index rows = job.windows.rows.outputs;
  const Index columns = job.windows.columns.outputs;
  const auto [image_size, row_size, channels] = job.out_strides;
  const Index start = job.out_start + band.image * image_size + 2 * band.row * row_size;
  C* const first = job.out.place(start, buffer);
  C* out = first;
  for (Index line = 0, tile = 0; line < band.lines; ++line) {
    const bool is_whole = (band.row + line) % divide_up(rows, 2) * 2 + 1 < rows;
    for (Index column = 0; column < columns; column += 2) {
      transform<ToOutput, C>(channels, sums.template square<const C>(tile++),
                             {out + column * channels, is_whole ? row_size : 0, column + 1 < columns ? channels : 0});
    }
    out += (is_whole ? 2 : 1) * row_size;
  }
  const Index pixels = (out - first) / channels;
  if (!job.epilogue.is_identity()) finish_block<C>(pixels, channels, {first, channels}, job.epilogue, first, channels);
  job.out.commit(part, start, pixels, first);
}

template <class C>
SAMPAN_NOINLINE void correlate_tiles(const Correlation<C>& job) {
  const Groups& groups = job.filters.groups();
  const Panels<C> taps = job.filters.panels(job.packed, 0);
  const Index panel_size = groups.inputs * taps.row_stride;
  const Index panel_count = divide_up(groups.outputs, taps.row_stride);
  const Planes<C> filters(panel_count, panel_size);
  // The last panel's spare columns hold anything, and reach no result.
  parallel_for(panel_count, planes * panel_size, [&](Range panels) {
    for (Index panel = panels.begin; panel < panels.end; ++panel) {
      transform<OfFilter, C>(panel_size, {taps.data + panel * taps.panel_stride, 3 * panel_size, panel_size},
                             filters.square(panel));
    }
  });

  const Windows tiles = tiles_of(job.windows, side);
  const Bands<C> bands(tiles, job.images, band_tiles);
  const int parts = tile_parts(job.windows, groups);
  parallel_parts(parts, [&](int part) {
    TransformedBands<OfInput, C> inputs(bands, share_of(tiles.lines(), part, parts), groups.inputs);
    const Planes<C> sums(bands.most_pixels(), groups.outputs);
    const Offsets input_rows(bands.most_pixels(), inputs.planes.pitch());
    const Offsets sum_rows(bands.most_pixels(), sums.pitch());
    const Offsets channels(groups.inputs, 1);
    const Scratch<C> buffer(job.out.buffer_size(4 * bands.most_pixels()));
    while (!inputs.done()) {
      Lookahead lookahead;
      const Band<C> band = inputs.next(lookahead);
      lookahead.add(job.out.memory(band.image * job.out_strides.image + 2 * band.row * job.out_strides.row,
                                   2 * band.lines * job.out_strides.row));
      for (int plane = 0; plane < planes; ++plane) {
        multiply<C>({band.pixels,
                     groups.outputs,
                     groups.inputs,
                     inputs.planes.plane(plane),
                     input_rows.data(),
                     channels.data(),
                     {filters.plane(plane), taps.row_stride, filters.pitch()},
                     sums.plane(plane),
                     sum_rows.data(),
                     false,
                     {},
                     &lookahead});
      }
      write_band(job, band, sums, buffer.data(), part);
    }
  });
}

/// Each thread sums its own tiles into its own 16 matrices of [inputs, outputs].
template <class C>
SAMPAN_NOINLINE void differentiate(const Windows& windows, const Groups& groups, const PixelSource<C>& x,
                                   const PixelSource<C>& dy, C* dweight) {
  const auto of_dy = [](const Sweep& axis) { return Sweep{axis.outputs, axis.outputs, 1, 1, 0, 1}; };
  const Windows tiles = tiles_of(windows, side);
  const Bands<C> x_bands(tiles, x, band_tiles);
  const Bands<C> dy_bands(tiles_of({windows.batch, of_dy(windows.rows), of_dy(windows.columns), groups.outputs}, 2), dy,
                          band_tiles);
  const Index size = groups.inputs * groups.outputs;
  const int parts = tile_parts(windows, groups);
  const Planes<C> sums(parts, size);

  parallel_parts(parts, [&](int part) {
    const Range lines = share_of(tiles.lines(), part, parts);
    TransformedBands<OfInput, C> inputs(x_bands, lines, groups.inputs);
    TransformedBands<OfGradient, C> gradients(dy_bands, lines, groups.outputs);
    const Offsets channels(groups.inputs, 1);
    const Offsets input_rows(x_bands.most_pixels(), inputs.planes.pitch());
    const Offsets sum_rows(groups.inputs, groups.outputs);
    for (int plane = 0; plane < planes; ++plane) std::fill_n(sums.plane(plane) + part * sums.pitch(), size, C{});
    CarriedSums<C> carried(sums.plane(0) + part * sums.pitch(), planes, size, sums.stride());
    while (!inputs.done()) {
      Lookahead lookahead;
      const Index count = inputs.next(lookahead).pixels;
      gradients.next(lookahead);
      carried.make_room(count);
      for (int plane = 0; plane < planes; ++plane) {
        multiply<C>({groups.inputs,
                     groups.outputs,
                     count,
                     inputs.planes.plane(plane),
                     channels.data(),
                     input_rows.data(),
                     {gradients.planes.plane(plane), gradients.planes.pitch(), panel_width<C>()},
                     sums.plane(plane) + part * sums.pitch(),
                     sum_rows.data(),
                     true,
                     {},
                     &lookahead});
      }
    }
    carried.finish();
  });

  for (int plane = 0; parts > 1 && plane < planes; ++plane) {
    finish_block<C>(1, size, {sums.plane(plane), 0, parts, sums.pitch()}, {}, sums.plane(plane), 0);
  }
  const Index filter_size = windows.taps() * groups.inputs;
  const Scratch<C> by_taps(windows.taps() * size);
  transform<ToFilter, C>(size, sums.template square<const C>(0), {by_taps.data(), 3 * size, size});
  transpose(filter_size, groups.outputs, by_taps.data(), groups.outputs, dweight, filter_size);
}

}  // namespace sampan::detail::cpu::winograd

namespace sampan::detail::cpu {

/// By whichever method suits.
template <class C>
void correlate(const Correlation<C>& job) {
  if constexpr (std::same_as<C, float>) {
    if (!job.kernel.multiplies_pairs && job.is_dense() && winograd::suits(job.windows, job.filters.groups()))
      return winograd::correlate_tiles(job);
  }
  correlate_directly(job);
}

}  // namespace sampan::detail::cpu
