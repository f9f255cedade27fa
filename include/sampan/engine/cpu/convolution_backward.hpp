// The two gradients of a convolution.
#pragma once

#include <algorithm>
#include <concepts>
#include <numeric>
#include <sampan/engine/cpu/pointwise_backward.hpp>
#include <sampan/engine/cpu/sliding.hpp>
#include <sampan/engine/cpu/winograd.hpp>

namespace sampan::detail::cpu {

/// The input positions along one axis that leave the same remainder when divided by the stride. They are all reached
/// by the same taps, so their gradient is a convolution of dy with stride 1, and no zero is ever multiplied.
struct Phase {
  Sweep sweep;  ///< over dy
  Index last_tap = 0;
  Index tap_step;

  Phase(const SlidingAxis& axis, Index remainder) : tap_step(axis.stride / std::gcd(axis.stride, axis.dilation)) {
    sweep = {
        axis.output(), divide_up(axis.input - remainder, axis.stride), 0, 1, 0, tap_step * axis.dilation / axis.stride};
    for (Index tap = 0; tap < axis.taps; ++tap) {
      const Index distance = tap * axis.dilation - axis.padding - remainder;
      if (distance % axis.stride != 0) continue;
      ++sweep.taps;
      sweep.padding = distance / axis.stride;
      last_tap = tap;
    }
  }

  /// The weight's tap for one of the sweep's: they run in opposite directions.
  Index weight_tap(Index tap) const { return last_tap - tap * tap_step; }
};

template <class C>
SAMPAN_NOINLINE void convolve_backward_input(const ConvGradients<C>& job) {
  const ConvGeometry& geometry = job.geometry;
  if (sliding::suits(geometry)) return sliding::differentiate(job);
  const Groups groups = Groups::of(geometry);
  const Index filter_size = geometry.rows.taps * geometry.columns.taps * groups.inputs;
  const Index row_size = geometry.columns.input * geometry.in_channels;
  const PixelStrides strides{geometry.rows.input * row_size, geometry.rows.stride * row_size,
                             geometry.columns.stride * geometry.in_channels};

  for (Index row = 0; row < std::min(geometry.rows.stride, geometry.rows.input); ++row) {
    for (Index column = 0; column < std::min(geometry.columns.stride, geometry.columns.input); ++column) {
      const Phase rows(geometry.rows, row);
      const Phase columns(geometry.columns, column);
      const Windows windows{geometry.batch, rows.sweep, columns.sweep, geometry.out_channels};
      const Filters<C> filters({groups.count, groups.outputs, groups.inputs}, windows.taps());
      const Scratch<C> packed(filters.size());
      const auto matrix = [&](Index tap) {
        const Index source = rows.weight_tap(tap / columns.sweep.taps) * geometry.columns.taps +
                             columns.weight_tap(tap % columns.sweep.taps);
        return MatrixView<C>{job.weight + source * groups.inputs, filter_size, 1};
      };
      filters.pack(groups.outputs * filter_size, matrix, packed.data());
      correlate<C>({windows,
                    job.dy,
                    filters,
                    packed.data(),
                    *job.dx,
                    row * row_size + column * geometry.in_channels,
                    strides,
                    {},
                    job.kernel});
    }
  }
}

/// Adds to some rows of `sums`, the transposed gradient [taps * inputs, out_channels], the terms from some lines of dy.
/// This is the forward product with its tables exchanged: the taps are the rows, and the windows the depth.
/// For narrow groups, a row is all the diagonals of a tap.
template <class C>
void add_weight_terms(const ConvGradients<C>& job, const Bands<C>& bands, Range lines, Range rows, C* sums) {
  const ConvGeometry& geometry = job.geometry;
  const Groups groups = Groups::of(geometry);
  const bool is_narrow = groups.is_narrow<C>();
  const bool is_channelwise = is_narrow || groups.is_depthwise();
  const Index channels = geometry.out_channels;
  const Index row_size = is_narrow ? groups.inputs * channels : channels;
  const Index all_rows = geometry.weight_size() / row_size;
  const Scratch<Index> tables(bands.most_pixels() + all_rows);
  Index* const windows = tables.data();
  Index* const taps = windows + bands.most_pixels();
  bands.fill_window_offsets(windows);
  bands.fill_tap_offsets(taps, is_channelwise ? 1 : groups.inputs);
  const Offsets targets(all_rows, row_size);

  const bool packs = !is_channelwise && rows.size() > 32 && is_awkward_stride<C>(channels);
  const Index most_pixels = std::min(bands.most_pixels(), longest_product);
  const Scratch<C> packed(packs ? PanelLayout<C>(most_pixels, groups.outputs).size() : 0);
  const Scratch<C> converted(job.dy.in_place() != nullptr ? 0 : most_pixels * channels);
  const Index width = panel_width<C>();

  CarriedSums<C> carried(sums + rows.begin * row_size, 1, rows.size() * row_size, 0);
  Index start = lines.begin * geometry.columns.output();
  for (BandReader<C> reader(bands, lines); !reader.done();) {
    const Band<C> band = reader.next();
    const Index end = start + band.pixels;
    Lookahead lookahead;
    if (!reader.done()) {
      bands.look_past(band, lookahead);
      lookahead.add(job.dy.memory({end, end + reader.lines_after(band) * geometry.columns.output()}));
    }
    // A band is a whole line at least, and that of a signal can be very long.
    for (Index first = 0; first < band.pixels; first += longest_product) {
      const Index pixels = std::min(longest_product, band.pixels - first);
      const C* const dy = job.dy.view({start + first, start + first + pixels}, converted.data());
      carried.make_room(pixels);
      Product<C> product{.rows = rows.size(),
                         .columns = is_channelwise ? channels : groups.outputs,
                         .depth = pixels,
                         .a = band.data,
                         .a_rows = taps + rows.begin,
                         .a_depth = windows + first,
                         .b = {dy, channels, width},
                         .c = sums,
                         .c_rows = targets.data() + rows.begin,
                         .accumulate = true,
                         .epilogue = {},
                         .lookahead = &lookahead};
      if (is_channelwise) {
        is_narrow ? add_narrow_group_terms(product, groups.inputs) : multiply_channelwise(product);
        continue;
      }
      const PanelLayout<C> layout(pixels, groups.outputs);
      for (Index group = 0; group < groups.count; ++group) {
        product.a = band.data + group * groups.inputs;
        product.b.data = dy + group * groups.outputs;
        product.c = sums + group * groups.outputs;
        if (packs) {
          layout.pack({product.b.data, channels, 1}, 0, pixels, packed.data());
          product.b = layout.panels(packed.data());
        }
        job.kernel.tiles(product);
      }
    }
    start = end;
  }
  carried.finish();
}

/// From the diagonals of narrow_groups.hpp to the weight's own order.
template <class C>
void collect_narrow_groups(const ConvGeometry& geometry, const WeightSums<C>& sums, C* dweight) {
  const Index size = geometry.in_channels / geometry.groups;
  const Index channels = geometry.out_channels;
  const Index taps = geometry.rows.taps * geometry.columns.taps;
  sums.add_up({0, sums.size()});
  parallel_for(geometry.groups, 8 * sums.size() / geometry.groups, [&](Range groups) {
    for (Index tap = 0; tap < taps; ++tap) {
      const C* const from = sums.copy(0) + tap * size * channels;
      for_each_narrow_weight(groups, size, channels, [=](Index group, Index input, Index output, Index at) {
        dweight[((group * size + output) * taps + tap) * size + input] = from[at];
      });
    }
  });
}

template <class C>
SAMPAN_NOINLINE void convolve_backward_weight(const ConvGradients<C>& job) {
  const ConvGeometry& geometry = job.geometry;
  if (sliding::suits(geometry)) return sliding::differentiate(job);
  if (pointwise::suits(geometry)) return pointwise::differentiate(job);
  const Groups groups = Groups::of(geometry);
  const Windows windows = input_windows(geometry);
  if constexpr (std::same_as<C, float>) {
    if (!job.kernel.multiplies_pairs && winograd::suits_gradient(windows, groups))
      return winograd::differentiate(windows, groups, *job.x, job.dy, job.dweight);
  }
  const Index channels = geometry.out_channels;
  const bool is_narrow = groups.is_narrow<C>();
  const Index all_rows = windows.taps() * (is_narrow ? 1 : groups.inputs);
  const Index row_size = geometry.weight_size() / all_rows;
  const Bands<C> bands(windows, *job.x, band_pixels(windows, groups));
  // Each thread sums its own pixels into its own copy of the gradient, unless the copies would outweigh the images.
  const int row_parts = product_parts(divide_up(all_rows, 24), 24 * geometry.output_size());
  const bool by_rows =
      row_parts > 1 && geometry.weight_size() * row_parts > geometry.input_size() + geometry.output_size();
  const int parts = by_rows ? row_parts : line_parts(windows, groups);
  const WeightSums<C> sums(geometry.weight_size(), by_rows ? 1 : parts);

  parallel_parts(parts, [&](int part) {
    const Range lines = by_rows ? Range{0, windows.lines()} : share_of(windows.lines(), part, parts);
    const Range rows = by_rows ? share_of(all_rows, part, parts, 6) : Range{0, all_rows};
    C* const own = sums.copy(by_rows ? 0 : part);
    std::fill(own + rows.begin * row_size, own + rows.end * row_size, C{});
    add_weight_terms(job, bands, lines, rows, own);
  });
  is_narrow ? collect_narrow_groups(geometry, sums, job.dweight) : sums.collect(channels, job.dweight);
}

}  // namespace sampan::detail::cpu
