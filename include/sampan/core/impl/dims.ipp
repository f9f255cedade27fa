// The bodies of core/dims.hpp.
#pragma once

#include <sampan/core/dims.hpp>

namespace sampan {

SAMPAN_BODY SAMPAN_NOINLINE std::string Dims::to_string() const {
  std::string out = "[";
  for (int axis = 0; axis < rank_; ++axis) out += detail::text(axis > 0 ? ", " : "", (*this)[axis]);
  return out + "]";
}

SAMPAN_BODY SAMPAN_NOINLINE void Dims::refuse_another_axis() {
  detail::fail<ShapeError>("a tensor can have at most ", max_rank, " axes");
}

}  // namespace sampan

namespace sampan::detail {

SAMPAN_BODY Index checked_size(const Dims& dims) {
  constexpr Index limit = Index{1} << 56;
  Index nonzero_product = 1;
  for (const Index extent : dims) {
    if (extent < 0) fail<ShapeError>("extents cannot be negative, but got ", dims);
    if (extent > 0 && (__builtin_mul_overflow(nonzero_product, extent, &nonzero_product) || nonzero_product > limit)) {
      fail<ShapeError>("the extents ", dims, " are too large for any tensor");
    }
  }
  return dims.product();
}

}  // namespace sampan::detail
