// Sliding packed filters over images: a convolution's forward pass, and each phase of its input's gradient.
#pragma once

#include <algorithm>
#include <sampan/engine/cpu/bands.hpp>
#include <sampan/engine/cpu/copy_tile.hpp>
#include <sampan/engine/cpu/depthwise.hpp>
#include <sampan/engine/cpu/depthwise_line.hpp>
#include <sampan/engine/cpu/gemm.hpp>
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
/// [taps, channels] matrix.
template <class C>
class Filters {
 public:
  Filters(const Groups& groups, Index taps)
      : groups_(groups), taps_(taps), layout_(taps * groups.inputs, groups.outputs) {}

  const Groups& groups() const { return groups_; }
  Index size() const { return groups_.count * (groups_.is_depthwise() ? taps_ : layout_.size()); }
  Panels<C> panels(const C* packed, Index group) const {
    if (groups_.is_depthwise()) return {packed, groups_.count, 0};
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

/// Is shown each band of a dense output, while that is in cache. `part` is below line_parts().
template <class C>
struct BandObserver {
  void (*see)(void* state, int part, const C* band, Index pixels) = nullptr;
  void* state = nullptr;
};

template <class C>
struct Correlation {
  Windows windows;
  const C* images;
  const Filters<C>& filters;
  const C* packed;
  C* out;
  PixelStrides out_strides;
  Epilogue<C> epilogue{};
  BandObserver<C> observer{};
  InputNorm<C> input_norm{};
};

/// Calls `body(band, out, lookahead)` for the bands of one thread's lines.
template <class C, class Body>
void for_each_output_band(const Correlation<C>& job, const Bands<C>& bands, Range lines, int part, const Body& body) {
  const Index row_size = job.out_strides.row;
  const bool dense = row_size == job.windows.columns.outputs * job.filters.groups().all_outputs();
  for (BandReader<C> reader(bands, lines); !reader.done();) {
    const Band<C> band = reader.next();
    C* const out = job.out + band.image * job.out_strides.image + band.row * row_size;
    Lookahead lookahead;
    if (!reader.done()) {
      bands.look_past(band, lookahead);
      if (dense) lookahead.add(out + band.lines * row_size, reader.lines_after(band) * row_size);
    }
    body(band, out, lookahead);
    if (job.observer.see != nullptr) job.observer.see(job.observer.state, part, out, band.pixels);
  }
}

template <class C>
SAMPAN_NOINLINE void correlate_by_lines(const Correlation<C>& job) {
  const Windows& windows = job.windows;
  const Bands<C> bands(windows, job.images, band_pixels(windows, job.filters.groups()), job.input_norm, true);
  const Scratch<C> zeros(windows.channels);
  std::fill_n(zeros.data(), windows.channels, C{});
  const int parts = line_parts(windows, job.filters.groups());
  parallel_parts(parts, [&](int part) {
    const auto run = [&](const Band<C>& band, C* out, Lookahead& /*lookahead*/) {
      for (Index line = 0; line < band.lines; ++line) {
        const Index offset =
            line / windows.rows.outputs * job.out_strides.image + line % windows.rows.outputs * job.out_strides.row;
        convolve_depthwise_line<C>({windows, bands.rows_of(band, line), zeros.data(), job.packed, out + offset,
                                    job.out_strides.column, job.epilogue});
      }
    };
    for_each_output_band(job, bands, share_of(windows.lines(), part, parts), part, run);
  });
}

/// Deeper than the windows of usual layers, such as 3 x 3 x 1024, which are therefore one sum and pay nothing.
inline constexpr Index longest_window = 8 * longest_product;

/// Calls `kernel`, which is multiply or multiply_channelwise, on pieces of a very deep product that starts from zero.
template <class C>
SAMPAN_NOINLINE void multiply_in_pieces(const Product<C>& whole, void (*kernel)(const Product<C>&)) {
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
  if (groups.is_depthwise() && DepthwiseLine<C>::suits(job.windows)) return correlate_by_lines(job);
  const Bands<C> bands(job.windows, job.images, band_pixels(job.windows, groups), job.input_norm);
  const Index depth = job.windows.taps() * groups.inputs;
  const Index all_pixels = job.windows.lines() * job.windows.columns.outputs;
  const Index width = panel_width<C>();
  // Where the filters outweigh the images, as for one small image, each thread reads only its own filters.
  const bool by_outputs = groups.count == 1 && job.observer.see == nullptr && 2 * all_pixels < groups.outputs;
  const int parts = by_outputs ? product_parts(divide_up(groups.outputs, width), width * depth * all_pixels)
                               : line_parts(job.windows, groups);

  const auto compute = [&](const Product<C>& product) {
    const auto kernel = groups.is_depthwise() ? multiply_channelwise<C> : multiply<C>;
    return depth <= longest_window ? kernel(product) : multiply_in_pieces(product, kernel);
  };

  parallel_parts(parts, [&](int part) {
    const Scratch<Index> tables(2 * bands.most_pixels() + depth);
    Index* const windows = tables.data();
    Index* const pixels = windows + bands.most_pixels();
    Index* const taps = pixels + bands.most_pixels();
    bands.fill_window_offsets(windows);
    bands.fill_pixel_offsets(pixels, job.out_strides);
    bands.fill_tap_offsets(taps, groups.inputs);
    const Range outputs = by_outputs ? share_of(groups.outputs, part, parts, width) : Range{0, groups.outputs};

    const auto run = [&](const Band<C>& band, C* out, Lookahead& lookahead) {
      Product<C> product{.rows = band.pixels,
                         .columns = groups.count,
                         .depth = depth,
                         .a = band.data,
                         .a_rows = windows,
                         .a_depth = taps,
                         .b = job.filters.panels(job.packed, 0),
                         .c = out,
                         .c_rows = pixels,
                         .accumulate = false,
                         .epilogue = job.epilogue,
                         .lookahead = &lookahead,
                         .b_is_far = job.filters.size() > packed_block};
      if (groups.is_depthwise()) return compute(product);
      product.columns = outputs.size();
      for (Index group = 0; group < groups.count; ++group) {
        const Index first = group * groups.outputs + outputs.begin;
        product.a = band.data + group * groups.inputs;
        product.b = job.filters.panels(job.packed, group);
        product.b.data += outputs.begin / width * product.b.panel_stride;
        product.c = out + first;
        product.epilogue = job.epilogue.from_column(first);
        compute(product);
      }
    };
    const Index lines = job.windows.lines();
    for_each_output_band(job, bands, by_outputs ? Range{0, lines} : share_of(lines, part, parts), part, run);
  });
}

}  // namespace sampan::detail::cpu
