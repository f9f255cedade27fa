// Random fills and dropout on the CPU. An element's value depends only on its place, so threads cannot change it.
#pragma once

#include <algorithm>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/problems/random.hpp>

namespace sampan::detail {
namespace cpu {

/// How many blocks are made at once: enough independent work to fill the processor's multipliers.
inline constexpr Index random_batch = 16;

/// Blocks `first` to `first + random_batch` of a sample. A template so that only programs that draw compile it.
template <class Stream>
void make_blocks(const Stream& shared_stream, Index sample, Index first, RandomBlock* blocks) {
  with_lanes<float>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    const Stream stream = shared_stream;
    for (Index i = 0; i < random_batch; ++i) blocks[i] = stream.block(sample, first + i);
  });
}

}  // namespace cpu

template <class Draw, Floating T>
void launch(Cpu /*device*/, const RandomMap<Draw, T>& map) {
  using C = Compute<T>;
  constexpr Index piece = 4 * cpu::random_batch;
  const RandomStream stream(map.state);
  const Index pieces = divide_up(map.sample_size, piece);
  cpu::parallel_for(map.samples * pieces, 8 * piece, [&](cpu::Range items) {
    const Draw draw = map.draw;
    RandomBlock blocks[cpu::random_batch];
    for (Index item = items.begin; item < items.end; ++item) {
      const Index sample = item / pieces;
      const Index first = item % pieces * piece;
      const Index count = std::min(piece, map.sample_size - first);
      const Index start = sample * map.sample_size + first;
      cpu::make_blocks(stream, sample, first / 4, blocks);
      for (Index i = 0; i < count; ++i) {
        const C drawn = draw.template draw<C>(blocks[i / 4], static_cast<int>(i % 4));
        map.y[start + i] = map.rounded(map.x != nullptr ? convert<C>(map.x[start + i]) * drawn : drawn);
      }
    }
  });
}

}  // namespace sampan::detail
