// Secret noise on a GPU: a thread for each block of the stream.
#pragma once

#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/problems/noise.hpp>

namespace sampan::detail {
namespace nvidia {

template <Floating T>
struct NoiseBlock {
  AddNoise<T> noise;

  SAMPAN_DEVICE void operator()(Index block) const { add_noise_block(noise, block); }
};

}  // namespace nvidia

template <Floating T>
void launch(Cuda device, const AddNoise<T>& noise) {
  nvidia::for_each_index(device, divide_up(noise.count, AddNoise<T>::block_size), nvidia::NoiseBlock<T>{noise});
}

}  // namespace sampan::detail
