// Depthwise 3x3 convolutions with a stride of 1 or 2. They are bound by memory, and cuDNN's are far from that bound.
// A thread keeps four channels of a small tile of pixels in registers.
#pragma once

#include <algorithm>
#include <sampan/engine/cuda/conv_plan.hpp>
#include <sampan/engine/cuda/reduce.cuh>
#include <sampan/engine/problems/convolution.hpp>

namespace sampan::detail::nvidia {
namespace depthwise {

inline constexpr int width = 4;  ///< channels to a thread
inline constexpr int taps = 3;
inline constexpr int tile_rows = 4;
inline constexpr int tile_columns = 2;

/// A thread's channels of one pixel or tap.
using Channels = Pack<float, width>;

/// The extents of a batch of images, which has fewer than 2^31 elements and is aligned to 16 bytes.
struct Images {
  int rows;
  int columns;
  int channels;

  SAMPAN_DEVICE bool has(int row, int column) const {
    return row >= 0 && row < rows && column >= 0 && column < columns;
  }
  SAMPAN_DEVICE Index offset(int image, int row, int column, int channel) const {
    return ((image * rows + row) * columns + column) * channels + channel;
  }
};

template <class To, class From>
SAMPAN_DEVICE Pack<To, width> converted(const Pack<From, width> from) {
  Pack<To, width> to;
  SAMPAN_DEVICE_UNROLL
  for (int i = 0; i < width; ++i) to.values[i] = convert<To>(from.values[i]);
  return to;
}

SAMPAN_DEVICE inline void add_product(Channels& sum, const Channels& a, const Channels& b) {
  SAMPAN_DEVICE_UNROLL
  for (int i = 0; i < width; ++i) sum.values[i] += a.values[i] * b.values[i];
}

/// A thread's channels of one image.
struct Plane {
  int image;
  int channel;

  /// Zero outside the image.
  template <class T>
  SAMPAN_DEVICE Channels load(const T* array, const Images& images, int row, int column) const {
    Pack<T, width> pack{};
    if (images.has(row, column)) {
      pack = *reinterpret_cast<const Pack<T, width>*>(array + images.offset(image, row, column, channel));
    }
    return converted<float>(pack);
  }
};

struct Tile : Plane {
  int row;  ///< of its first pixel
  int column;
};

/// Numbers the tiles of a batch.
struct Tiling {
  int down;
  int across;
  int packs;  ///< of channels

  Tiling(Index rows, Index columns, Index channels)
      : down(static_cast<int>(divide_up(rows, tile_rows))),
        across(static_cast<int>(divide_up(columns, tile_columns))),
        packs(static_cast<int>(channels / width)) {}

  SAMPAN_DEVICE Tile at(int tile, int pack) const {
    return {{tile / across / down, pack * width}, tile / across % down * tile_rows, tile % across * tile_columns};
  }
};

/// y from x or, if `Transposed`, dx from dy. A tile of dx is placed in the padded image, where its corner is a
/// multiple of the stride, so the compiler knows which taps reach each pixel.
template <Floating T, int Stride, bool Transposed>
struct Filter {
  static constexpr int halo = Transposed ? (taps - 1) / Stride : 0;

  Tiling tiling;
  Images sources;
  Images results;
  int row_padding;
  int column_padding;
  const T* source;
  const T* weight;
  T* result;

  SAMPAN_HD static constexpr int sources_for(int count) {
    return Transposed ? (count - 1) / Stride + halo + 1 : (count - 1) * Stride + taps;
  }
  /// Both are counted from their tile's corner.
  SAMPAN_HD static constexpr int tap_between(int from, int to) {
    return Transposed ? to - (from - halo) * Stride : from - to * Stride;
  }

  SAMPAN_DEVICE void operator()(Index thread) const {
    const Tile tile = tiling.at(static_cast<int>(thread) / tiling.packs, static_cast<int>(thread) % tiling.packs);
    // The weights lie channel by channel.
    Channels weights[taps * taps];
    SAMPAN_DEVICE_UNROLL
    for (int part = 0; part < taps * taps; ++part) {
      const auto* const own = reinterpret_cast<const Pack<T, width>*>(weight + Index{tile.channel} * taps * taps);
      const Channels loaded = converted<float>(own[part]);
      SAMPAN_DEVICE_UNROLL
      for (int i = 0; i < width; ++i) {
        weights[(part * width + i) % (taps * taps)].values[(part * width + i) / (taps * taps)] = loaded.values[i];
      }
    }

    const int top = Transposed ? tile.row / Stride - halo : tile.row * Stride - row_padding;
    const int left = Transposed ? tile.column / Stride - halo : tile.column * Stride - column_padding;
    Channels sums[tile_rows * tile_columns]{};
    SAMPAN_DEVICE_UNROLL
    for (int from = 0; from < sources_for(tile_rows) * sources_for(tile_columns); ++from) {
      const int row = from / sources_for(tile_columns);
      const int column = from % sources_for(tile_columns);
      const Channels pixel = tile.load(source, sources, top + row, left + column);
      SAMPAN_DEVICE_UNROLL
      for (int to = 0; to < tile_rows * tile_columns; ++to) {
        const int i = tap_between(row, to / tile_columns);
        const int j = tap_between(column, to % tile_columns);
        if (i >= 0 && i < taps && j >= 0 && j < taps) add_product(sums[to], pixel, weights[i * taps + j]);
      }
    }

    SAMPAN_DEVICE_UNROLL
    for (int to = 0; to < tile_rows * tile_columns; ++to) {
      const int row = tile.row + to / tile_columns - (Transposed ? row_padding : 0);
      const int column = tile.column + to % tile_columns - (Transposed ? column_padding : 0);
      if (!results.has(row, column)) continue;
      *reinterpret_cast<Pack<T, width>*>(result + results.offset(tile.image, row, column, tile.channel)) =
          converted<T>(sums[to]);
    }
  }
};

/// A thread sums the weight's gradient over one band, which is every `bands`-th tile of dy.
template <Floating T, int Stride>
struct SumBand {
  using Forward = Filter<T, Stride, false>;

  Tiling tiling;
  Images inputs;
  Images outputs;
  int row_padding;
  int column_padding;
  int tiles;
  int bands;
  const T* x;
  const T* dy;
  Channels* sums;  ///< [bands, taps, packs]

  SAMPAN_DEVICE void operator()(Index thread) const {
    const int band = static_cast<int>(thread) / tiling.packs;
    const int pack = static_cast<int>(thread) % tiling.packs;
    Channels own[taps * taps]{};
    SAMPAN_DEVICE_NO_UNROLL
    for (int tile = band; tile < tiles; tile += bands) add(tiling.at(tile, pack), own);
    SAMPAN_DEVICE_UNROLL
    for (int tap = 0; tap < taps * taps; ++tap)
      sums[(Index{band} * taps * taps + tap) * tiling.packs + pack] = own[tap];
  }

  SAMPAN_DEVICE void add(const Tile& tile, Channels* own) const {
    Channels gradients[tile_rows * tile_columns];
    SAMPAN_DEVICE_UNROLL
    for (int to = 0; to < tile_rows * tile_columns; ++to) {
      gradients[to] = tile.load(dy, outputs, tile.row + to / tile_columns, tile.column + to % tile_columns);
    }
    constexpr int across = Forward::sources_for(tile_columns);
    SAMPAN_DEVICE_UNROLL
    for (int from = 0; from < Forward::sources_for(tile_rows) * across; ++from) {
      const Channels pixel = tile.load(x, inputs, tile.row * Stride - row_padding + from / across,
                                       tile.column * Stride - column_padding + from % across);
      SAMPAN_DEVICE_UNROLL
      for (int to = 0; to < tile_rows * tile_columns; ++to) {
        const int i = Forward::tap_between(from / across, to / tile_columns);
        const int j = Forward::tap_between(from % across, to % tile_columns);
        // Beyond dy the gradient is zero, but its product with an infinity would not be.
        if (i >= 0 && i < taps && j >= 0 && j < taps &&
            outputs.has(tile.row + to / tile_columns, tile.column + to % tile_columns)) {
          add_product(own[i * taps + j], pixel, gradients[to]);
        }
      }
    }
  }
};

template <Floating Out>
struct JoinBands : Summing<float> {
  Index channels;
  const float* sums;
  Out* dweight;

  SAMPAN_DEVICE float load(Index /*outer*/, Index band, Index at) const {
    return sums[band * taps * taps * channels + at];
  }
  SAMPAN_DEVICE void store(Index at, float total) const {
    dweight[at % channels * taps * taps + at / channels] = convert<Out>(total);
  }
};

template <int Stride, Floating T>
void run(Cuda device, ConvPass pass, const ConvGeometry& geometry, const ConvOperands<T>& operands) {
  const auto& [batch, rows, columns, channels, out_channels, groups] = geometry;
  const auto narrow = [](Index extent) { return static_cast<int>(extent); };
  const Images x{narrow(rows.input), narrow(columns.input), narrow(channels)};
  const Images y{narrow(rows.output()), narrow(columns.output()), narrow(channels)};
  const int top = narrow(rows.padding);
  const int left = narrow(columns.padding);
  const Tiling tiling = pass == ConvPass::backward_input ? Tiling(x.rows + top, x.columns + left, channels)
                                                         : Tiling(y.rows, y.columns, channels);
  const Index tiles = batch * tiling.down * tiling.across;
  const auto& [first, second, result] = operands;
  if (pass == ConvPass::forward) {
    return for_each_index(device, tiles * tiling.packs,
                          Filter<T, Stride, false>{tiling, x, y, top, left, first, second, result});
  }
  if (pass == ConvPass::backward_input) {
    return for_each_index(device, tiles * tiling.packs,
                          Filter<T, Stride, true>{tiling, y, x, top, left, first, second, result});
  }
  // Enough threads to fill a GPU, if each gets four tiles. With more than 64, its sums would lose precision.
  const Index bands = std::clamp((Index{1} << 16) / tiling.packs, divide_up(tiles, 64), divide_up(tiles, 4));
  const Scratch<float> sums(bands * geometry.weight_size(), device.memory());
  for_each_index(device, bands * tiling.packs,
                 SumBand<T, Stride>{tiling, x, y, top, left, narrow(tiles), narrow(bands), first, second,
                                    reinterpret_cast<Channels*>(sums.data())});
  reduce_values(device, 1, bands, geometry.weight_size(), JoinBands<T>{{}, channels, sums.data(), result});
}

}  // namespace depthwise

/// False if the convolution is of another kind. The operands are aligned to 16 bytes, and within cuDNN's limit.
template <Floating T>
[[nodiscard]] bool try_depthwise(Cuda device, ConvPass pass, const ConvGeometry& geometry,
                                 const ConvOperands<T>& operands) {
  const auto suits = [&](const SlidingAxis& axis) {
    return axis.taps == depthwise::taps && axis.dilation == 1 && axis.padding < axis.taps &&
           axis.stride == geometry.rows.stride && axis.stride <= 2;
  };
  if (geometry.groups != geometry.in_channels || geometry.groups != geometry.out_channels ||
      geometry.groups % depthwise::width != 0 || !suits(geometry.rows) || !suits(geometry.columns)) {
    return false;
  }
  (geometry.rows.stride == 1 ? depthwise::run<1, T> : depthwise::run<2, T>)(device, pass, geometry, operands);
  return true;
}

}  // namespace sampan::detail::nvidia
