// Runs of elements of any type, converted or combined on vectors.
#pragma once

#include <concepts>
#include <cstring>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/prebuilt.hpp>

namespace sampan::detail::cpu {

/// So many bytes fill the widest register. Compilers vectorise a loop of a known length even at -O2.
inline constexpr Index element_block = 64;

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
  } else if constexpr (OneOf<float16, To, From>) {
    SAMPAN_UNROLL
    for (Index i = 0; i < element_block; i += L::width) L::Isa::convert(to + i, from + i);
  } else if constexpr (Integer<To> && std::floating_point<From>) {
    // Compilers do not vectorise a conversion that is under a condition, so the values are first brought into range.
    constexpr auto high = static_cast<From>(highest<To>);
    constexpr auto low = static_cast<From>(lowest<To>);
    From inside[element_block];
    for (Index i = 0; i < element_block; ++i) {
      const From raised = from[i] > low ? from[i] : low;
      inside[i] = is_nan(from[i]) | (raised >= high) ? 0 : raised;
    }
    transform_block(to, [](From value) SAMPAN_INLINE_LAMBDA { return static_cast<To>(value); }, inside);
    const auto saturate = [](From value, To cast) SAMPAN_INLINE_LAMBDA {
      return !is_nan(value) & (value >= high) ? highest<To> : cast;
    };
    transform_block(to, saturate, from, to);
  } else {
    transform_block(to, [](From value) SAMPAN_INLINE_LAMBDA { return convert<To>(value); }, from);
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
