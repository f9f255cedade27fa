// Runs of elements of any type, converted or combined on vectors.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <sampan/engine/cpu/lookahead.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <type_traits>

namespace sampan::detail::cpu {

/// So many of the smallest elements fill the widest register. Compilers vectorise a loop of a known length even at -O2.
inline constexpr Index element_block = 64;

/// Compilers vectorise little that reads bools, and much that reads the same memory as bytes.
template <class T>
using ByteForBool = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;

/// out[i] = function(in[i]...) for a block. `out` may be one of the inputs.
template <Index Count = element_block, class Out, class Function, class... In>
SAMPAN_INLINE void transform_block(Out* out, const Function& function, const In*... in) {
  Out results[Count];
  for (Index i = 0; i < Count; ++i) results[i] = function(in[i]...);
  std::memcpy(out, results, sizeof results);
}

/// As `convert` for each element of a block.
template <class L, class To, class From>
SAMPAN_INLINE void convert_block(To* to, const From* from) {
  if constexpr ((SmallFloat<To> || SmallFloat<From>)&&!OneOf<float, To, From>) {
    float wide[element_block];
    convert_block<L>(wide, from);
    convert_block<L>(to, wide);
  } else if constexpr (OneOf<float16, To, From> && L::width > 1) {
    SAMPAN_UNROLL
    for (Index i = 0; i < element_block; i += L::width) L::Isa::convert(to + i, from + i);
  } else if constexpr (Integer<To> && std::same_as<From, float>) {
    // Compilers do not vectorise a conversion that is under a condition, so the values are first brought into range.
    float inside[element_block];
    float above[element_block];
    for (Index i = 0; i < element_block; i += L::width) {
      const L value = L::load(from + i);
      where(value < L(highest<To>), max(value, L(lowest<To>)), L(0)).store(inside + i);
      where(value >= L(highest<To>), L(1), L(0)).store(above + i);
    }
    const auto saturate = [](float value, float is_above) SAMPAN_INLINE_LAMBDA {
      return static_cast<To>(static_cast<To>(value) | (-static_cast<To>(is_above) & highest<To>));
    };
    transform_block(to, saturate, inside, above);
  } else if constexpr (std::same_as<From, bool>) {
    convert_block<L>(to, reinterpret_cast<const ByteForBool<From>*>(from));
  } else {
    transform_block(
        to, [](From value) SAMPAN_INLINE_LAMBDA { return convert<To>(value); }, from);
  }
}

/// The arrays may overlap only if they have one type.
template <class To, class From>
SAMPAN_NOINLINE void convert_run(To* to, const From* from, Index count) {
  if constexpr (std::same_as<To, From>) {
    if (count > 0) std::memmove(to, from, static_cast<std::size_t>(count) * sizeof(To));
  } else if (count < element_block) {
    for (Index i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
  } else {
    with_lanes<float>([=]<class L>(LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      // Local copies, which the stores cannot alias, stay in registers.
      To* const target = to;
      const From* const source = from;
      const Index last = count - element_block;
      for (Index next = 0; next < last + element_block; next += element_block) {
        const Index first = next < last ? next : last;  // the last block overlaps the one before it
        // A 16-bit run is often one tile of many, between which the hardware would stop fetching.
        if constexpr (SmallFloat<From>) prefetch<element_block>(source, first + stream_lead);
        if constexpr (SmallFloat<To>) prefetch<element_block>(target, first + stream_lead);
        convert_block<L>(target + first, source + first);
      }
    });
  }
}

SAMPAN_PREBUILT(void convert_run(float*, const bfloat16*, Index));
SAMPAN_PREBUILT(void convert_run(bfloat16*, const float*, Index));
SAMPAN_PREBUILT(void convert_run(float*, const float16*, Index));
SAMPAN_PREBUILT(void convert_run(float16*, const float*, Index));
SAMPAN_PREBUILT(void convert_run(float*, const bool*, Index));
SAMPAN_PREBUILT(void convert_run(bool*, const float*, Index));
SAMPAN_PREBUILT(void convert_run(float*, const double*, Index));
SAMPAN_PREBUILT(void convert_run(double*, const float*, Index));

}  // namespace sampan::detail::cpu
