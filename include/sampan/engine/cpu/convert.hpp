// Runs of elements of any type, converted or combined on vectors.
#pragma once

#include <algorithm>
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

// As `run.load` and `run.store`, but the array may have 16-bit elements, which are converted in registers.

template <template <class> class Run, class L, class T>
  requires OneOf<Run<L>, Whole<L>, Partial<L>>
SAMPAN_INLINE L load(Run<L> run, const T* array) {
  if constexpr (L::width == 1) {
    return convert<typename L::Value>(array[run.start]);
  } else if constexpr (std::same_as<Run<L>, Whole<L>>) {
    return L::load(array + run.start);
  } else {
    return L::load(array + run.start, run.count);
  }
}

template <template <class> class Run, class L, class T>
  requires OneOf<Run<L>, Whole<L>, Partial<L>>
SAMPAN_INLINE void store(Run<L> run, T* array, const L& lanes) {
  if constexpr (L::width == 1) {
    array[run.start] = convert<T>(lanes.value);
  } else if constexpr (std::same_as<Run<L>, Whole<L>>) {
    lanes.store(array + run.start);
  } else {
    lanes.store(array + run.start, run.count);
  }
}

/// out[i] = function(in[i]...) for a block. `out` may be one of the inputs.
template <Index Count = element_block, class Out, class Function, class... In>
SAMPAN_INLINE void transform_block(Out* out, const Function& function, const In*... in) {
#if defined(__clang__) || defined(__CUDACC__)
  Out results[Count];
  for (Index i = 0; i < Count; ++i) results[i] = function(in[i]...);
  std::memcpy(out, results, sizeof results);
#else
  // GCC would store each result twice if it went through an array.
#pragma GCC ivdep
  for (Index i = 0; i < Count; ++i) out[i] = function(in[i]...);
#endif
}

/// As `convert` for `Count` elements, a multiple of the lanes' width.
template <class L, Index Count, class To, class From>
SAMPAN_INLINE void convert_block(To* to, const From* from) {
  if constexpr ((SmallFloat<To> || SmallFloat<From>)&&!OneOf<float, To, From>) {
    float wide[Count];
    convert_block<L, Count>(wide, from);
    convert_block<L, Count>(to, wide);
  } else if constexpr (SmallFloat<To> || SmallFloat<From>) {
    for (Index i = 0; i < Count; i += L::width) store(Whole<L>{i}, to, load(Whole<L>{i}, from));
  } else if constexpr (Integer<To> && std::same_as<From, float>) {
    // Compilers do not vectorise a conversion that is under a condition, so the values are first brought into range.
    float inside[Count];
    float above[Count];
    for (Index i = 0; i < Count; i += L::width) {
      const L value = L::load(from + i);
      where(value < L(highest<To>), max(value, L(lowest<To>)), L(0)).store(inside + i);
      where(value >= L(highest<To>), L(1), L(0)).store(above + i);
    }
    const auto saturate = [](float value, float is_above) SAMPAN_INLINE_LAMBDA {
      return static_cast<To>(static_cast<To>(value) | (-static_cast<To>(is_above) & highest<To>));
    };
    transform_block<Count>(to, saturate, inside, above);
  } else if constexpr (std::same_as<From, bool>) {
    convert_block<L, Count>(to, reinterpret_cast<const ByteForBool<From>*>(from));
  } else {
    transform_block<Count>(
        to, [](From value) SAMPAN_INLINE_LAMBDA { return convert<To>(value); }, from);
  }
}

/// How many registers of floats hold as many values as one register of `T`. A run is converted in blocks of no more,
/// since the steps of a longer one would meet in memory.
template <class T>
inline constexpr Index per_float = SmallFloat<T> ? 1 : divide_up(sizeof(float), sizeof(T));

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
      constexpr Index block = L::width * std::max(per_float<To>, per_float<From>);
      const Index last = count - block;
      for (Index next = 0; next < count; next += block) {
        const Index first = next < last ? next : last;  // the last block overlaps the one before it
        // A 16-bit run is often one block of many, between which the hardware would stop fetching.
        if constexpr (SmallFloat<From>) prefetch<block>(source, first + stream_lead);
        if constexpr (SmallFloat<To>) prefetch<block>(target, first + stream_lead);
        convert_block<L, block>(target + first, source + first);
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
