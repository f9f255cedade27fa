// Gaussian noise from a secret key.
#pragma once

#include <cmath>
#include <cstdint>
#include <sampan/core/element.hpp>
#include <sampan/core/secure_random.hpp>

namespace sampan::detail {

/// values = (values + deviation * z) / divisor, in place, with an independent standard normal z for each. Values 2k
/// and 2k + 1 are Box and Muller's cosine and sine for the 64-bit words 2k and 2k + 1 of ChaCha20's stream.
///
/// All of it is computed in double, so that a float result does not show the gaps between the possible values of z.
template <Floating T>
struct AddNoise {
  static constexpr int block_size = 8;

  SecretKey key;
  std::uint64_t stream;
  double deviation;
  double divisor;
  Index count;
  T* values;
};

/// Does the values that one block of the stream serves.
template <Floating T>
SAMPAN_HD void add_noise_block(const AddNoise<T>& noise, Index position) {
  const SecretBlock block = chacha20(noise.key, noise.stream, static_cast<std::uint64_t>(position));
  const Index first = position * AddNoise<T>::block_size;
  for (int slot = 0; slot < AddNoise<T>::block_size && first + slot < noise.count; slot += 2) {
    const double radius = noise.deviation * std::sqrt(-2 * std::log(above_zero(block.wide(slot))));
    const double angle = 6.283185307179586 * above_zero(block.wide(slot + 1));
    T* const pair = noise.values + first + slot;
    pair[0] = convert<T>((convert<double>(pair[0]) + radius * std::cos(angle)) / noise.divisor);
    if (first + slot + 1 == noise.count) return;
    pair[1] = convert<T>((convert<double>(pair[1]) + radius * std::sin(angle)) / noise.divisor);
  }
}

}  // namespace sampan::detail
