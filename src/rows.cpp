#include <sampan/engine/cpu/cross_entropy.hpp>
#include <sampan/engine/cpu/layer_norm.hpp>
#include <sampan/engine/cpu/pooling.hpp>
#include <sampan/engine/cpu/softmax.hpp>

#include "instantiate.hpp"

namespace sampan::detail {
inline namespace compiled {

SAMPAN_INSTANTIATE(LayerNormForward);
SAMPAN_INSTANTIATE(LayerNormBackward);
SAMPAN_INSTANTIATE(PoolForward);
SAMPAN_INSTANTIATE(PoolBackward);
SAMPAN_INSTANTIATE(SoftmaxForward);
SAMPAN_INSTANTIATE(SoftmaxBackward);
SAMPAN_INSTANTIATE(CrossEntropyForward);
SAMPAN_INSTANTIATE(CrossEntropyBackward);

}  // namespace compiled
}  // namespace sampan::detail
