// Defines what engine/cpu/compiled.hpp declares. Include it after the kernels.
#pragma once

#include <sampan/core/device.hpp>
#include <sampan/core/element.hpp>

namespace sampan::detail {
inline namespace compiled {

template <class Problem>
void launch_compiled(const Problem& problem) {
  launch(Cpu{}, problem);
}

}  // namespace compiled
}  // namespace sampan::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template's name.
#define SAMPAN_INSTANTIATE(Problem)                        \
  template void launch_compiled(const Problem<float>&);    \
  template void launch_compiled(const Problem<double>&);   \
  template void launch_compiled(const Problem<bfloat16>&); \
  template void launch_compiled(const Problem<float16>&)
// NOLINTEND(bugprone-macro-parentheses)
