// With sampan::compiled, the large kernels are only declared, and come from that library.
#pragma once

#include <sampan/core/device.hpp>
#include <sampan/engine/problems.hpp>

namespace sampan::detail {
// A namespace of their own, so that source files built with and without sampan::compiled can share a program.
inline namespace compiled {

template <class Problem>
void launch_compiled(const Problem& problem);

template <Floating T, class Out>
void launch(Cpu /*device*/, const Gemm<T, Out>& problem) {
  launch_compiled(problem);
}

template <template <class> class Problem, Floating T>
  requires OneOf<Problem<T>, ConvForward<T>, ConvPack<T>, ConvBatchNormForward<T>, ConvBackwardInput<T>,
                 ConvBackwardWeight<T>, BatchNormForward<T>, BatchNormBackward<T>, LayerNormForward<T>,
                 LayerNormBackward<T>, PoolForward<T>, PoolBackward<T>, SoftmaxForward<T>, SoftmaxBackward<T>,
                 CrossEntropyForward<T>, CrossEntropyBackward<T>>
void launch(Cpu /*device*/, const Problem<T>& problem) {
  launch_compiled(problem);
}

}  // namespace compiled
}  // namespace sampan::detail
