// Passes over [rows, channels] in which a thread keeps to a few channels, and so holds their constants and sums.
#pragma once

#include <algorithm>
#include <sampan/engine/cuda/reduce.cuh>

namespace sampan::detail::nvidia {

/// A thread takes `Width` channels of one band, which is every `bands`-th row. A block takes a stripe of neighbouring
/// bands, and up to a warp's worth of packs. So neighbouring threads read neighbouring addresses, and the order of a
/// sum depends only on the extents. `Width` divides the channels, of which there are some.
template <int Width>
struct Banding {
  Index rows;
  Index channels;
  int groups;  ///< blocks side by side
  int lanes;   ///< threads side by side in a block
  int depth;   ///< bands in a stripe
  Index stripes;
  Index fewest_rows;  ///< of a band. The first ones have one more

  Banding(Index all_rows, Index all_channels)
      : rows(all_rows),
        channels(all_channels),
        groups(static_cast<int>(divide_up(channels / Width, warp_threads))),
        lanes(static_cast<int>(divide_up(channels / Width, groups))),
        depth(block_threads / lanes),
        // Enough blocks to fill a GPU, if each band gets 8 rows. With more than 256, its sums would lose precision.
        stripes(std::clamp<Index>(1024 / groups, divide_up(rows, 256 * depth), divide_up(rows, 8 * depth))),
        fewest_rows(rows / std::max<Index>(bands(), 1)) {}

  SAMPAN_HD Index bands() const { return stripes * depth; }
  Index blocks() const { return stripes * groups; }
};

/// One thread's share, which may have no rows. Its arrays are aligned to 16 bytes.
template <int Width>
struct Band {
  Index number;
  Index first;  ///< channel
  int rows = 0;
  Index start;  ///< of its first row's pack, in an array
  Index step;

  SAMPAN_DEVICE Band(const Banding<Width>& all, int block, int thread, bool backwards)
      : number(Index{block / all.groups} * all.depth + thread / all.lanes),
        first((Index{block % all.groups} * all.lanes + thread % all.lanes) * Width),
        start((backwards ? all.rows - 1 - number : number) * all.channels + first),
        step((backwards ? -all.bands() : all.bands()) * all.channels) {
    if (thread >= all.lanes * all.depth || first >= all.channels) return;
    rows = static_cast<int>(all.fewest_rows) + (all.fewest_rows * all.bands() + number < all.rows ? 1 : 0);
  }

  template <class C>
  SAMPAN_DEVICE Pack<C, Width> read(const C* per_channel) const {
    return Pack<C, Width>::load(per_channel + first, Width);
  }
  template <class T>
  SAMPAN_DEVICE static Pack<T, Width> load(const T* array, Index at) {
    return *reinterpret_cast<const Pack<T, Width>*>(array + at);
  }
  template <class T>
  SAMPAN_DEVICE static void store(const Pack<T, Width>& pack, T* array, Index at) {
    *reinterpret_cast<Pack<T, Width>*>(array + at) = pack;
  }

  /// Calls `use(at, fetch(at))` for its pack of each row, in order. Fetching several at once hides the memory's
  /// latency.
  template <class Fetch, class Use>
  SAMPAN_DEVICE void for_each_row(const Fetch& fetch, const Use& use) const {
    using Fetched = decltype(fetch(start));
    constexpr int ahead = sizeof(Fetched) <= 8 ? 8 : 64 / sizeof(Fetched);
    Index at = start;
    SAMPAN_DEVICE_NO_UNROLL
    for (int left = rows; left > 0; left -= ahead, at += ahead * step) {
      Fetched fetched[ahead]{};
      SAMPAN_DEVICE_UNROLL
      for (int i = 0; i < ahead; ++i) {
        if (i < left) fetched[i] = fetch(at + i * step);
      }
      SAMPAN_DEVICE_UNROLL
      for (int i = 0; i < ahead; ++i) {
        if (i < left) use(at + i * step, fetched[i]);
      }
    }
  }
};

template <int Width, class Body>
struct BandKernel {
  Banding<Width> banding;
  Body body;

  SAMPAN_DEVICE void operator()(Index thread) const {
    const Band<Width> band(banding, static_cast<int>(thread / block_threads), static_cast<int>(thread % block_threads),
                           false);
    if (band.rows > 0) body(band);
  }
};

/// Queues `body(band)` for each band that has rows.
template <int Width, class Body>
void for_each_band(Cuda device, const Banding<Width>& banding, const Body& body) {
  for_each_index(device, banding.blocks() * block_threads, BandKernel<Width, Body>{banding, body});
}

/// Two sums of one channel.
using BandSums = SummingPairs<double>::Value;

/// A base for the reduction that joins the stripes. It lacks only `store`.
struct StripeSums : SummingPairs<double> {
  Index stripes = 0;
  BandSums* sums = nullptr;  ///< [channels, stripes]

  SAMPAN_DEVICE Value load(Index channel, Index stripe, Index /*inner*/) const {
    return sums[channel * stripes + stripe];
  }
};

template <int Width, class Body>
struct StripeKernel {
  struct Memory {
    BandSums sums[Width][block_threads];
  };

  Banding<Width> banding;
  Body body;
  BandSums* sums;

  SAMPAN_DEVICE void operator()(Index block, Index /*blocks*/, int thread, Memory& memory) const {
    // Backwards: the cache still holds the last rows from the kernel before, and will hold the first for the next.
    const Band<Width> band(banding, static_cast<int>(block), thread, true);
    BandSums own[Width]{};
    if (band.rows > 0) body(band, own);
    SAMPAN_DEVICE_UNROLL
    for (int i = 0; i < Width; ++i) memory.sums[i][thread] = own[i];
    __syncthreads();

    // Now a thread has one channel: that of its lane's pack which its depth numbers.
    const int place = thread / banding.lanes;
    if (place >= Width || band.first >= banding.channels) return;
    BandSums total = StripeSums::identity();
    for (int each = 0; each < banding.depth; ++each) {
      total = StripeSums::combine(total, memory.sums[place][each * banding.lanes + thread % banding.lanes]);
    }
    sums[(band.first + place) * banding.stripes + static_cast<int>(block) / banding.groups] = total;
  }
};

/// Queues `body(band, sums)`, which writes a BandSums for each of the band's channels, and then
/// `join.store(channel, their total)`.
template <int Width, class Body, std::derived_from<StripeSums> Join>
void sum_bands(Cuda device, const Banding<Width>& banding, const Body& body, Join join) {
  using Kernel = StripeKernel<Width, Body>;
  const Scratch<BandSums> sums(banding.channels * banding.stripes, device.memory());
  for_each_block<typename Kernel::Memory>(device, banding.blocks(), Kernel{banding, body, sums.data()});
  join.stripes = banding.stripes;
  join.sums = sums.data();
  reduce_values(device, banding.channels, banding.stripes, 1, join);
}

}  // namespace sampan::detail::nvidia
