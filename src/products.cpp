#include <sampan/engine/cpu/batch_norm.hpp>
#include <sampan/engine/cpu/convolution.hpp>
#include <sampan/engine/cpu/gemm.hpp>

#include "instantiate.hpp"

namespace sampan::detail {
inline namespace compiled {

SAMPAN_INSTANTIATE(Gemm);
template void launch_compiled(const Gemm<bfloat16, float>&);
template void launch_compiled(const Gemm<float16, float>&);
SAMPAN_INSTANTIATE(ConvForward);
template void launch_compiled(const ConvPack<float>&);
template void launch_compiled(const ConvPack<double>&);
SAMPAN_INSTANTIATE(ConvBatchNormForward);
SAMPAN_INSTANTIATE(ConvBackwardInput);
SAMPAN_INSTANTIATE(ConvBackwardWeight);
SAMPAN_INSTANTIATE(BatchNormForward);
SAMPAN_INSTANTIATE(BatchNormBackward);

}  // namespace compiled
}  // namespace sampan::detail
