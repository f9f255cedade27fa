// Defines what engine/cuda/prebuilt.hpp declares. A source includes this and the kernels, and lists its problems.
#pragma once

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define SAMPAN_GPU_PROBLEM(...) template void ::sampan::detail::launch_prebuilt(::sampan::Cuda, const __VA_ARGS__&)

// These apply a macro to each type of a kind.
#define SAMPAN_EACH_REAL(LIST) \
  LIST(float);                 \
  LIST(double)
#define SAMPAN_EACH_FLOATING(LIST) \
  SAMPAN_EACH_REAL(LIST);          \
  LIST(bfloat16);                  \
  LIST(float16)
#define SAMPAN_EACH_ELEMENT(LIST) \
  SAMPAN_EACH_FLOATING(LIST);     \
  LIST(std::uint8_t);             \
  LIST(std::int8_t);              \
  LIST(std::int16_t);             \
  LIST(std::int32_t);             \
  LIST(std::int64_t);             \
  LIST(bool)
// NOLINTEND(bugprone-macro-parentheses)

#include <cstdint>
#include <sampan/engine/cuda/prebuilt.hpp>

namespace sampan::detail {

template <class Problem>
void launch_prebuilt(Cuda device, const Problem& problem) {
  launch(device, problem);
}

}  // namespace sampan::detail
