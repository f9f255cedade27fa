// Element-wise work that draws random numbers.
#pragma once

#include <sampan/core/random.hpp>
#include <sampan/engine/lane.hpp>

namespace sampan::detail {

// A draw gives the value of the element that owns word `slot` of `block`.

/// From `low` to `high`. From 0 to 1, or in 16 bits, it stays below `high`.
struct UniformDraw {
  double low;
  double high;

  template <class C>
  SAMPAN_HD C draw(const RandomBlock& block, int slot) const {
    return static_cast<C>(low) + static_cast<C>(high - low) * static_cast<C>(unit_interval(block.words[slot]));
  }
};

/// Box and Muller's transform: each pair of words gives two values.
struct NormalDraw {
  double mean;
  double deviation;

  template <class C>
  SAMPAN_HD C draw(const RandomBlock& block, int slot) const {
    const C above_zero = (static_cast<C>(block.words[slot & 2]) + 1) * static_cast<C>(0x1p-32);
    const C radius = std::sqrt(-2 * std::log(above_zero));
    const C angle = static_cast<C>(6.283185307179586) * static_cast<C>(unit_interval(block.words[slot | 1]));
    return static_cast<C>(mean) +
           static_cast<C>(deviation) * radius * (slot % 2 == 0 ? std::cos(angle) : std::sin(angle));
  }
};

/// Zero with probability `rate`, and otherwise the factor that keeps the expected value at one.
struct DropoutDraw {
  double rate;

  template <class C>
  SAMPAN_HD C draw(const RandomBlock& block, int slot) const {
    const auto kept = static_cast<C>(rate < 1 ? 1 / (1 - rate) : 0);
    return unit_interval(block.words[slot]) < static_cast<float>(rate) ? C{0} : kept;
  }
};

/// y = draw, or y = x * draw if there is an x. Words are dealt to elements as RandomStream describes.
template <class Draw, Floating T>
struct RandomMap {
  Draw draw;
  RandomState state;
  Index samples;
  Index sample_size;
  const T* x;  ///< [samples, sample_size], optional
  T* y;

  /// A result as it is stored. Rounding to 16 bits would often take a uniform one up to its limit.
  template <class C>
  SAMPAN_HD T rounded(C value) const {
    T result = convert<T>(value);
    if constexpr (SmallFloat<T> && std::same_as<Draw, UniformDraw>) {
      if (const float wide = result; wide >= draw.high && draw.low < draw.high) {
        result.bits = static_cast<std::uint16_t>(wide > 0 ? result.bits - 1U : (result.bits | 0x8000U) + 1U);
      }
    }
    return result;
  }
};

}  // namespace sampan::detail
