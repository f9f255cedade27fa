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

  /// In (0, 1], from the pair's first word.
  template <class C>
  SAMPAN_HD static C above_zero(std::uint32_t word) {
    return (static_cast<C>(word) + 1) * static_cast<C>(0x1p-32);
  }

  /// `turn` is the unit_interval of the pair's second word.
  template <class L>
  SAMPAN_HD void transform(const L& share, const L& turn, L& first, L& second) const {
    const L radius = sqrt(log(share) * -2) * deviation;
    const L angle = turn * 6.283185307179586;
    first = radius * cos(angle) + mean;
    second = radius * sin(angle) + mean;
  }

  template <class C>
  SAMPAN_HD C draw(const RandomBlock& block, int slot) const {
    Lane<C> first;
    Lane<C> second;
    transform<Lane<C>>(above_zero<C>(block.words[slot & 2]), unit_interval(block.words[slot | 1]), first, second);
    return slot % 2 == 0 ? first.value : second.value;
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
