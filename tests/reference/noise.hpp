// Secret noise, with a block of the stream made for each element.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <sampan/engine/problems/noise.hpp>
#include "reference/device.hpp"

namespace sampan::detail {

template <Floating T>
void launch(Reference /*device*/, const AddNoise<T>& noise) {
  const auto uniform = [&](Index word) {
    const SecretBlock block = chacha20(noise.key, noise.stream, static_cast<std::uint64_t>(word / 8));
    return above_zero(block.wide(static_cast<int>(word % 8)));
  };
  for (Index i = 0; i < noise.count; ++i) {
    const double angle = 2 * std::numbers::pi * uniform(i | 1);
    const double z = std::sqrt(-2 * std::log(uniform(i - i % 2))) * (i % 2 == 0 ? std::cos(angle) : std::sin(angle));
    noise.values[i] = convert<T>((convert<double>(noise.values[i]) + noise.deviation * z) / noise.divisor);
  }
}

}  // namespace sampan::detail
