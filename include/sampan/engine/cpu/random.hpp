// Random fills and dropout on the CPU. An element's value depends only on its place, so threads cannot change it.
#pragma once

#include <algorithm>
#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/convert.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/problems/random.hpp>

namespace sampan::detail {
namespace cpu {

/// How many blocks are made at once: enough independent work to fill the processor's multipliers.
inline constexpr Index random_batch = 32;

/// Blocks of any samples, and the values that they give.
template <class C>
class RandomBatch {
 public:
  /// Takes the blocks from `position` of `sample` on. A sample has `per_sample`.
  SAMPAN_NOINLINE RandomBatch(const RandomStream& shared_stream, Index sample, Index position, Index per_sample) {
    Index samples[random_batch];
    Index positions[random_batch];
    for (Index i = 0; i < random_batch; ++i) {
      samples[i] = sample;
      positions[i] = position;
      if (++position == per_sample) ++sample, position = 0;
    }
    with_lanes<float>([&]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      const RandomStream stream = shared_stream;
      std::uint32_t words[4][random_batch];
      for (Index i = 0; i < random_batch; ++i) {
        const RandomBlock block = stream.block(samples[i], positions[i]);
        SAMPAN_UNROLL
        for (int slot = 0; slot < 4; ++slot) words[slot][i] = block.words[slot];
      }
      std::memcpy(words_, words, sizeof words);
    });
  }

  template <class Draw>
  void draw(Draw draw) {
    for (int slot = 0; slot < 4; ++slot) {
      for (Index i = 0; i < random_batch; ++i) values_[slot][i] = draw.template draw<C>({{words_[slot][i]}}, 0);
    }
  }

  void draw(NormalDraw draw) {
    for (int slot = 0; slot < 4; slot += 2) {
      C* const firsts = values_[slot];
      C* const seconds = values_[slot + 1];
      for (Index i = 0; i < random_batch; ++i) {
        values_[slot][i] = NormalDraw::above_zero<C>(words_[slot][i]);
        values_[slot + 1][i] = unit_interval(words_[slot + 1][i]);
      }
      with_baseline_lanes<C>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
        for (Index i = 0; i < random_batch; i += L::width) {
          L first;
          L second;
          draw.transform(L::load(firsts + i), L::load(seconds + i), first, second);
          first.store(firsts + i);
          second.store(seconds + i);
        }
      });
    }
  }

  C value(Index block, int slot) const { return values_[slot][block]; }

 private:
  std::uint32_t words_[4][random_batch];
  C values_[4][random_batch];
};

/// Writes `count` results from `start` on. `drawn` is used up.
template <class Draw, class T, class C>
void store_drawn(const RandomMap<Draw, T>& map, Index start, Index count, C* drawn) {
  if (map.x != nullptr) {
    C x[4 * random_batch] = {};
    convert_run(x, map.x + start, count);
    for (Index i = 0; i < 4 * random_batch; ++i) drawn[i] *= x[i];
  }
  convert_run(map.y + start, drawn, count);
  if constexpr (SmallFloat<T> && std::same_as<Draw, UniformDraw>) {
    // Only those within a step of the limit can have been rounded up to it.
    const double near_limit = map.draw.high - std::abs(map.draw.high) * 0x1p-7 - 0x1p-24;
    for (Index i = 0; i < count; ++i) {
      if (drawn[i] >= std::min(near_limit, 65504.0)) map.y[start + i] = map.rounded(drawn[i]);
    }
  }
}

/// The map's samples are those of the stream from `first_sample` on.
template <class Draw, Floating T>
void draw_samples(const RandomMap<Draw, T>& map, Index first_sample) {
  using C = Compute<T>;
  const RandomStream stream(map.state);
  const Index per_sample = divide_up(map.sample_size, 4);
  const auto draw_blocks = [&](Range blocks) {
    C drawn[4 * random_batch] = {};
    for (Index first = blocks.begin; first < blocks.end; first += random_batch) {
      const Index sample = first / per_sample;
      Index position = first % per_sample;
      const Index start = sample * map.sample_size + 4 * position;
      RandomBatch<C> batch(stream, first_sample + sample, position, per_sample);
      batch.draw(map.draw);
      Index count = 0;
      for (Index block = 0; block < std::min(random_batch, blocks.end - first); ++block) {
        SAMPAN_UNROLL
        for (int slot = 0; slot < 4; ++slot) drawn[count + slot] = batch.value(block, slot);
        count += std::min<Index>(4, map.sample_size - 4 * position);
        if (++position == per_sample) position = 0;
      }
      store_drawn(map, start, count, drawn);
    }
  };
  parallel_for(map.samples * per_sample, 16, draw_blocks, random_batch);
}

}  // namespace cpu

template <class Draw, Floating T>
void launch(Cpu /*device*/, const RandomMap<Draw, T>& map) {
  cpu::draw_samples(map, 0);
}

}  // namespace sampan::detail
