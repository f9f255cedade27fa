// The bodies of ops/matmul.hpp.
#pragma once

#include <sampan/ops/matmul.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_matmul(const Dims& a, const Dims& b) {
  if (a.back() != b[b.rank() > 1 ? b.rank() - 2 : 0] || !can_broadcast(batch_dims(a), batch_dims(b))) {
    fail<ShapeError>("matmul: cannot multiply ", a, " by ", b,
                     "; it needs [..., m, k] and [..., k, n] with leading axes that broadcast");
  }
}

}  // namespace sampan::detail
