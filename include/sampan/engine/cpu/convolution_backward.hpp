// The two gradients of a convolution.
#pragma once

#include <algorithm>
#include <concepts>
#include <numeric>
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
SAMPAN_NOINLINE void convolve_backward_input(const ConvBackwardInput<C>& conv) {
  const ConvGeometry geometry = simplified(conv.geometry);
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
        return MatrixView<C>{conv.weight + source * groups.inputs, filter_size, 1};
      };
      filters.pack(groups.outputs * filter_size, matrix, packed.data());
      correlate<C>({windows, conv.dy, filters, packed.data(), conv.dx + row * row_size + column * geometry.in_channels,
                    strides});
    }
  }
}

/// Adds to some rows of `sums`, the transposed gradient [taps * inputs, out_channels], the terms from some lines of dy.
/// This is the forward product with its tables exchanged: the taps are the rows, and the windows the depth.
template <class C>
void add_weight_terms(const ConvGeometry& geometry, const Bands<C>& bands, const C* dy, Range lines, Range rows,
                      C* sums) {
  const Groups groups = Groups::of(geometry);
  const Index channels = geometry.out_channels;
  const Index filter_size = geometry.rows.taps * geometry.columns.taps * groups.inputs;
  const Scratch<Index> tables(bands.most_pixels() + 2 * filter_size);
  Index* const windows = tables.data();
  Index* const taps = windows + bands.most_pixels();
  Index* const targets = taps + filter_size;
  bands.fill_window_offsets(windows);
  bands.fill_tap_offsets(taps, groups.inputs);
  fill_offsets(targets, filter_size, channels);

  const bool packs = !groups.is_depthwise() && rows.size() > 32 && is_awkward_stride<C>(channels);
  const Scratch<C> packed(packs ? PanelLayout<C>(bands.most_pixels(), groups.outputs).size() : 0);
  const Index width = panel_width<C>();

  CarriedSums<C> carried(sums + rows.begin * channels, 1, rows.size() * channels, 0);
  dy += lines.begin * geometry.columns.output() * channels;
  for (BandReader<C> reader(bands, lines); !reader.done();) {
    const Band<C> band = reader.next();
    Lookahead lookahead;
    if (!reader.done()) {
      bands.look_past(band, lookahead);
      lookahead.add(dy + band.pixels * channels, reader.lines_after(band) * geometry.columns.output() * channels);
    }
    // A band is a whole line at least, and that of a signal can be very long.
    for (Index first = 0; first < band.pixels; first += longest_product) {
      const Index pixels = std::min(longest_product, band.pixels - first);
      carried.make_room(pixels);
      Product<C> product{.rows = rows.size(),
                         .columns = groups.is_depthwise() ? channels : groups.outputs,
                         .depth = pixels,
                         .a = band.data,
                         .a_rows = taps + rows.begin,
                         .a_depth = windows + first,
                         .b = {dy, channels, width},
                         .c = sums,
                         .c_rows = targets + rows.begin,
                         .accumulate = true,
                         .epilogue = {},
                         .lookahead = &lookahead};
      if (groups.is_depthwise()) {
        multiply_channelwise(product);
      } else {
        const PanelLayout<C> layout(pixels, groups.outputs);
        for (Index group = 0; group < groups.count; ++group) {
          product.a = band.data + group * groups.inputs;
          product.b.data = dy + group * groups.outputs;
          product.c = sums + group * groups.outputs;
          if (packs) {
            layout.pack({product.b.data, channels, 1}, 0, pixels, packed.data());
            product.b = layout.panels(packed.data());
          }
          multiply(product);
        }
      }
      dy += pixels * channels;
    }
  }
  carried.finish();
}

template <class C>
SAMPAN_NOINLINE void convolve_backward_weight(const ConvBackwardWeight<C>& conv) {
  const ConvGeometry geometry = simplified(conv.geometry);
  const Index channels = geometry.out_channels;
  const Index filter_size = geometry.weight_size() / channels;
  if (is_pointwise(geometry) && geometry.groups == 1) {
    const MatrixView<C> dy{conv.dy, channels, 1};
    const MatrixView<C> x{conv.x, filter_size, 1};
    return multiply_in_parallel<C>({channels,
                                    filter_size,
                                    geometry.output_pixels(),
                                    dy.transposed(),
                                    x,
                                    conv.dweight,
                                    filter_size,
                                    {},
                                    conv.input_norm});
  }

  const Groups groups = Groups::of(geometry);
  const Windows windows = input_windows(geometry);
  if constexpr (std::same_as<C, float>) {
    if (winograd::suits_gradient(windows, groups)) return winograd::differentiate(conv, windows, groups);
  }
  const Bands<C> bands(windows, conv.x, band_pixels(windows, groups), conv.input_norm);
  // Each thread sums its own pixels into its own copy of the gradient, unless the copies would outweigh the images.
  const int row_parts = product_parts(divide_up(filter_size, 24), 24 * geometry.output_size());
  const bool by_rows =
      row_parts > 1 && geometry.weight_size() * row_parts > geometry.input_size() + geometry.output_size();
  const int parts = by_rows ? row_parts : line_parts(windows, groups);
  const Index size = round_up(geometry.weight_size(), 16);
  const Index copies = by_rows ? 1 : parts;
  const Scratch<C> sums(copies * size);

  parallel_parts(parts, [&](int part) {
    const Range lines = by_rows ? Range{0, windows.lines()} : share_of(windows.lines(), part, parts);
    const Range rows = by_rows ? share_of(filter_size, part, parts, 6) : Range{0, filter_size};
    C* const own = sums.data() + (by_rows ? 0 : part * size);
    std::fill(own + rows.begin * channels, own + rows.end * channels, C{});
    add_weight_terms(geometry, bands, conv.dy, lines, rows, own);
  });

  const auto collect = [&](Range rows) {
    C* const first = sums.data() + rows.begin * channels;
    if (copies > 1) finish_block<C>(1, rows.size() * channels, {first, 0, copies, size}, {}, first, 0);
    transpose(rows.size(), channels, first, channels, conv.dweight + rows.begin, filter_size);
  };
  parallel_for(filter_size, channels * copies, collect, 16);
}

}  // namespace sampan::detail::cpu
