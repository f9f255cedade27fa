// The bodies of tensor/owned_tensor.hpp.
#pragma once

#include <sampan/tensor/owned_tensor.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE void check_file_axes(const Dims& file_axes, int rank) {
  AxisSet seen = 0;
  for (const Index axis : file_axes) seen |= axis >= 0 && axis < max_rank ? 1U << axis : 0;
  if (file_axes.rank() != 0 && (file_axes.rank() != rank || seen + 1 != 1U << rank)) {
    fail<ValueError>("file axes must name each of the ", rank, " axes once, but got ", file_axes);
  }
}

}  // namespace sampan::detail
