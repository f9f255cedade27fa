// Secret noise on the CPU. An element's noise depends only on its place, so threads cannot change it.
#pragma once

#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/problems/noise.hpp>

namespace sampan::detail {

template <Floating T>
void launch(Cpu /*device*/, const AddNoise<T>& noise) {
  constexpr Index work_per_block = 1024;
  cpu::parallel_for(divide_up(noise.count, AddNoise<T>::block_size), work_per_block, [&](cpu::Range blocks) {
    for (Index block = blocks.begin; block < blocks.end; ++block) add_noise_block(noise, block);
  });
}

}  // namespace sampan::detail
