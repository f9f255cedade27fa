// Sliding packed filters over images: a convolution's forward pass, and each phase of its input's gradient.
#pragma once

#include <algorithm>
#include <sampan/engine/cpu/bands.hpp>
#include <sampan/engine/cpu/copy_tile.hpp>
#include <sampan/engine/cpu/depthwise.hpp>
#include <sampan/engine/cpu/gemm.hpp>
#include <sampan/engine/cpu/narrow_groups.hpp>
#include <sampan/engine/problems/convolution.hpp>

namespace sampan::detail::cpu {

/// How channels are connected: in `count` groups, each with this many inputs and outputs.
struct Groups {
  Index count;
  Index inputs;
  Index outputs;

  static Groups of(const ConvGeometry& geometry) {
    return {geometry.groups, geometry.in_channels / geometry.groups, geometry.out_channels / geometry.groups};
  }
  bool is_depthwise() const { return count > 1 && inputs == 1 && outputs == 1; }
  /// Whether several groups fit a register exactly, as multiply_narrow_groups needs.
  template <class C>
  bool is_narrow() const {
    const Index lanes = lane_width<C>();
    return inputs == outputs && (inputs == 4 || inputs == 8) && inputs < lanes && all_outputs() % lanes == 0;
  }
  Index all_outputs() const { return count * outputs; }
};

/// Whether each output pixel depends on just the input pixel in the same place.
inline bool is_pointwise(const ConvGeometry& geometry) {
  const auto plain = [](const SlidingAxis& axis) { return axis.taps == 1 && axis.stride == 1 && axis.padding == 0; };
  return plain(geometry.rows) && plain(geometry.columns);
}

/// Without neighbours, the batch is one long column of pixels, which bands and threads can cut anywhere.
inline ConvGeometry simplified(ConvGeometry geometry) {
  if (!is_pointwise(geometry)) return geometry;
  geometry.rows = {geometry.output_pixels(), 1};
  geometry.columns = {1, 1};
  geometry.batch = 1;
  return geometry;
}

inline Windows input_windows(const ConvGeometry& geometry) {
  return {geometry.batch, Sweep::of(geometry.rows), Sweep::of(geometry.columns), geometry.in_channels};
}

/// How many outputs a band should have: its input and output take about 128 KiB of floats, to stay in the second-level
/// cache. Large filters do not stay there, so they need more pixels to pay for each pass over them.
inline Index band_pixels(const Windows& windows, const Groups& groups) {
  const Index per_pixel = windows.channels * windows.rows.stride * windows.columns.stride + groups.all_outputs();
  // Each band copies again the rows that it shares with the next, so it should be taller than those.
  const Index tall = 2 * (windows.rows.reach(1) - 1) / windows.rows.stride * windows.columns.outputs;
  return std::max({32768 / per_pixel, tall, std::clamp<Index>(windows.taps() * groups.inputs, 1, 192)});
}

/// Into how many parts to cut the lines of `windows`.
inline int line_parts(const Windows& windows, const Groups& groups) {
  // Moving a pixel takes about as long as 16 multiply-adds for each of its channels.
  const Index per_pixel = (windows.taps() * groups.inputs + 16) * groups.all_outputs();
  return product_parts(windows.lines(), windows.columns.outputs * per_pixel);
}

/// The layout of packed filters: for each group, a [taps * inputs, outputs] matrix in panels. Depthwise filters are one
/// [taps, channels] matrix, and narrow groups are as narrow_groups.hpp describes.
template <class C>
class Filters {
 public:
  Filters(const Groups& groups, Index taps)
      : groups_(groups), taps_(taps), layout_(taps * groups.inputs, groups.outputs) {}

  const Groups& groups() const { return groups_; }
  /// Whether one product takes all the groups, with the channels along the lanes.
  bool is_channelwise() const { return groups_.is_depthwise() || groups_.is_narrow<C>(); }
  Index size() const {
    return groups_.count * (is_channelwise() ? taps_ * groups_.inputs * groups_.outputs : layout_.size());
  }
  Panels<C> panels(const C* packed, Index group) const {
    if (is_channelwise()) return {packed, groups_.inputs * groups_.all_outputs(), 0};
    return layout_.panels(packed + group * layout_.size());
  }

  /// `matrix(tap)` is group 0's [inputs, outputs] matrix for that tap. Each next group's is `group_stride` further on.
  template <class Matrix>
  void pack(Index group_stride, const Matrix& matrix, C* packed) const {
    if (groups_.is_depthwise()) {
      for (Index tap = 0; tap < taps_; ++tap) {
        copy_tile<sizeof(C)>(packed + tap * groups_.count, {0, 1}, matrix(tap).data, {0, group_stride}, 1,
                             groups_.count);
      }
      return;
    }
    if (groups_.is_narrow<C>()) {
      const Index channels = groups_.all_outputs();
      parallel_for(groups_.count, 8 * size() / groups_.count, [&](Range groups) {
        for (Index tap = 0; tap < taps_; ++tap) {
          const MatrixView<C> source = matrix(tap);
          C* const to = packed + tap * groups_.inputs * channels;
          for_each_narrow_weight(groups, groups_.inputs, channels,
                                 [=](Index group, Index input, Index output, Index at) {
                                   to[at] = source.from(input, output).data[group * group_stride];
                                 });
        }
      });
      return;
    }
    // Threads take stretches of the packed rows, counted through all groups and taps.
    const Index inputs = groups_.inputs;
    const auto pack_rows = [&](Range range) {
      while (range.size() > 0) {
        const Index group = range.begin / (taps_ * inputs);
        const Index row = range.begin % (taps_ * inputs);
        const Index count = std::min(range.size(), inputs - row % inputs);
        MatrixView<C> source = matrix(row / inputs).from(row % inputs, 0);
        source.data += group * group_stride;
        layout_.pack(source, row, count, packed + group * layout_.size());
        range.begin += count;
      }
    };
    parallel_for(groups_.count * taps_ * inputs, groups_.outputs, pack_rows, 16);
  }

 private:
  Groups groups_;
  Index taps_;
  PanelLayout<C> layout_;
};

/// Offsets that are evenly spaced.
class Offsets : public Scratch<Index> {
 public:
  Offsets(Index count, Index stride) : Scratch<Index>(count) { fill_offsets(data(), count, stride); }
};

/// Each thread's own sums of a weight's gradient, which are transposed: [taps * inputs, out_channels].
template <class C>
class WeightSums {
 public:
  WeightSums(Index size, Index copies)
      : size_(size), stride_(round_up(size, 16)), copies_(copies), sums_(copies * stride_) {}

  Index size() const { return size_; }
  C* copy(Index number) const { return sums_.data() + number * stride_; }
  C* cleared(Index number) const { return std::fill_n(copy(number), size_, C{}) - size_; }

  /// Adds the other copies to a range of the first.
  void add_up(Range range) const {
    C* const first = copy(0) + range.begin;
    if (copies_ > 1) finish_block<C>(1, range.size(), {first, 0, copies_, stride_}, {}, first, 0);
  }

  SAMPAN_NOINLINE void collect(Index channels, C* dweight) const {
    const Index filter_size = size_ / channels;
    const auto write = [&](Range rows) {
      add_up({rows.begin * channels, rows.end * channels});
      transpose(rows.size(), channels, copy(0) + rows.begin * channels, channels, dweight + rows.begin, filter_size);
    };
    parallel_for(filter_size, channels * copies_, write, 16);
  }

 private:
  Index size_;
  Index stride_;
  Index copies_;
  Scratch<C> sums_;
};

template <class C>
using TileKernel = void (*)(const Product<C>&);

/// The kernel of a dense convolution's products. pairs.hpp has one that reads each float as two bfloat16 values.
template <class C>
struct DenseKernel {
  TileKernel<C> tiles = multiply<C>;
  bool multiplies_pairs = false;
};

/// Either gradient of a convolution, or both.
template <class C>
struct ConvGradients {
  ConvGeometry geometry;  ///< simplified
  const PixelSource<C>& dy;
  const C* weight = nullptr;          ///< for dx
  const PixelSink<C>* dx = nullptr;   ///< optional
  const PixelSource<C>* x = nullptr;  ///< for dweight
  C* dweight = nullptr;               ///< optional
  DenseKernel<C> kernel{};
};

template <class C>
struct Correlation {
  Windows windows;
  const PixelSource<C>& images;
  const Filters<C>& filters;
  const C* packed;
  const PixelSink<C>& out;
  Index out_start;
  PixelStrides out_strides;
  Epilogue<C> epilogue{};
  DenseKernel<C> kernel{};

  /// Whether the output's pixels are consecutive.
  bool is_dense() const {
    const Index channels = filters.groups().all_outputs();
    return out_strides.column == channels && out_strides.row == windows.columns.outputs * channels;
  }
};

/// Deeper than the windows of usual layers, such as 3 x 3 x 1024, which are therefore one sum and pay nothing.
inline constexpr Index longest_window = 8 * longest_product;

/// For a product that starts from zero. A very deep one is taken in pieces.
template <class C>
SAMPAN_NOINLINE void multiply_to_any_depth(const Product<C>& whole, TileKernel<C> kernel) {
  if (whole.depth <= longest_window) return kernel(whole);
  const Scratch<C> sums(whole.rows * whole.columns);
  const Scratch<Index> rows(whole.rows);
  fill_offsets(rows.data(), whole.rows, whole.columns);
  CarriedSums<C> carried(sums.data(), 1, whole.rows * whole.columns, 0);
  Product<C> piece = whole;
  piece.c = sums.data();
  piece.c_rows = rows.data();
  piece.epilogue = {};
  for (Index first = 0; first < whole.depth; first += longest_product) {
    piece.depth = std::min(longest_product, whole.depth - first);
    piece.a_depth = whole.a_depth + first;
    piece.b.data = whole.b.data + first * whole.b.row_stride;
    piece.accumulate = first > 0;
    carried.make_room(piece.depth);
    kernel(piece);
  }
  carried.finish();
  for (Index row = 0; row < whole.rows; ++row) {
    finish_block<C>(1, whole.columns, {sums.data() + rows[row], 0}, whole.epilogue, whole.c + whole.c_rows[row], 0);
  }
}

template <class C>
SAMPAN_NOINLINE void correlate_directly(const Correlation<C>& job) {
  const Groups& groups = job.filters.groups();
  const Bands<C> bands(job.windows, job.images, band_pixels(job.windows, groups));
  const bool is_channelwise = job.filters.is_channelwise();
  const Index depth = job.windows.taps() * (is_channelwise ? 1 : groups.inputs);
  const Index lines = job.windows.lines();
  const Index all_pixels = lines * job.windows.columns.outputs;
  const Index channels = groups.all_outputs();
  const Index width = panel_width<C>();
  // Where the filters outweigh the images, as for one small image, each thread reads only its own filters.
  const bool by_outputs = groups.count == 1 && !job.out.is_observed() && 2 * all_pixels < groups.outputs;
  const int parts = by_outputs ? product_parts(divide_up(groups.outputs, width), width * depth * all_pixels)
                               : line_parts(job.windows, groups);
  const bool is_dense = job.is_dense() && !by_outputs;
  // Products of pairs round as they store. Their buffer holds only partial sums, at the output's offsets.
  const bool tiles_round = job.kernel.multiplies_pairs && depth <= longest_window;
  const bool is_buffered = job.out.rounds() && !tiles_round;

  const TileKernel<C> across_groups = groups.is_depthwise() ? multiply_channelwise<C> : multiply_narrow_groups<C>;
  const TileKernel<C> kernel = is_channelwise ? across_groups : job.kernel.tiles;

  parallel_parts(parts, [&](int part) {
    const Scratch<Index> tables(3 * bands.most_pixels() + depth);
    Index* const windows = tables.data();
    Index* const pixels = windows + bands.most_pixels();
    Index* const buffered = pixels + bands.most_pixels();
    Index* const taps = buffered + bands.most_pixels();
    bands.fill_window_offsets(windows);
    bands.fill_pixel_offsets(pixels, job.out_strides);
    bands.fill_tap_offsets(taps, is_channelwise ? 1 : groups.inputs);
    const Index span = tiles_round ? pixels[bands.most_pixels() - 1] / channels + 1 : bands.most_pixels();
    const Scratch<C> buffer(job.out.buffer_size(span));
    if (is_buffered) fill_offsets(buffered, bands.most_pixels(), channels);
    const Range outputs = by_outputs ? share_of(groups.outputs, part, parts, width) : Range{0, groups.outputs};

    for (BandReader<C> reader(bands, by_outputs ? Range{0, lines} : share_of(lines, part, parts)); !reader.done();) {
      const Band<C> band = reader.next();
      const Index start = job.out_start + band.image * job.out_strides.image + band.row * job.out_strides.row;
      C* const out = job.out.place(start, buffer.data());
      Lookahead lookahead;
      if (!reader.done()) {
        bands.look_past(band, lookahead);
        if (is_dense)
          lookahead.add(job.out.memory(start + band.pixels * channels, reader.lines_after(band) * job.out_strides.row));
      }
      Product<C> product{.rows = band.pixels,
                         .columns = is_channelwise ? channels : outputs.size(),
                         .depth = depth,
                         .a = band.data,
                         .a_rows = windows,
                         .a_depth = taps,
                         .b = {},
                         .c = out,
                         .c_rows = is_buffered ? buffered : pixels,
                         .accumulate = false,
                         .epilogue = {},
                         .lookahead = &lookahead,
                         .b_is_far = job.filters.size() > packed_block};
      for (Index group = 0; group < (is_channelwise ? 1 : groups.count); ++group) {
        const Index first = group * groups.outputs + outputs.begin;
        product.a = band.data + group * groups.inputs;
        product.b = job.filters.panels(job.packed, group);
        product.b.data += outputs.begin / width * product.b.panel_stride;
        product.c = out + first;
        if (tiles_round) product.rounded = static_cast<bfloat16*>(job.out.at(start + first));
        product.epilogue = job.epilogue.from_column(first);
        multiply_to_any_depth(product, kernel);
      }
      if (!is_buffered) {
        job.out.show(part, start, band.pixels);
      } else if (is_dense) {
        job.out.commit(part, start, band.pixels, out);
      } else {
        job.out.scatter(start, pixels, band.pixels, by_outputs ? outputs : Range{0, channels}, out);
      }
    }
  });
}

}  // namespace sampan::detail::cpu
