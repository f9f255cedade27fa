// Random fills and dropout on a GPU: a thread for each block of four words. They are the words that the CPU draws.
#pragma once

#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/cuda/random_distance.hpp>
#include <sampan/engine/problems/random.hpp>

namespace sampan::detail {
namespace nvidia {

template <class Draw, Floating T>
struct DrawBlock {
  RandomMap<Draw, T> map;
  /// In a captured step, `map.state` is a distance from this, which each replay sets anew.
  const RandomState* replay_start;

  SAMPAN_DEVICE void operator()(Index item) const {
    using C = Compute<T>;
    const Index blocks = divide_up(map.sample_size, 4);
    const Index sample = item / blocks;
    const Index first = item % blocks * 4;
    const RandomStream stream(replay_start != nullptr ? random_after(*replay_start, map.state) : map.state);
    const RandomBlock block = stream.block(sample, first / 4);
    for (int slot = 0; slot < 4 && first + slot < map.sample_size; ++slot) {
      const Index at = sample * map.sample_size + first + slot;
      const C value = map.draw.template draw<C>(block, slot);
      map.y[at] = map.rounded(map.x != nullptr ? convert<C>(map.x[at]) * value : value);
    }
  }
};

}  // namespace nvidia

template <class Draw, Floating T>
void launch(Cuda device, const RandomMap<Draw, T>& map) {
  nvidia::Gpu& gpu = device.memory();
  const nvidia::Gpu::Turn turn(gpu);
  nvidia::DrawBlock<Draw, T> body{map, nullptr};
  if (nvidia::CaptureState* const capture = gpu.capture()) {
    if (map.state.seed != capture->first_random.seed) fail<ValueError>("a captured step cannot change the seed");
    body.map.state = nvidia::random_distance(capture->first_random, map.state);
    body.replay_start = gpu.replay_random();
    capture->draws = true;
  }
  nvidia::for_each_index(device, map.samples * divide_up(map.sample_size, 4), body);
}

}  // namespace sampan::detail
