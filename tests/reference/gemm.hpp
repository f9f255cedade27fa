// The plain matrix product.
#pragma once

#include <sampan/engine/problems/gemm.hpp>
#include "reference/device.hpp"

namespace sampan::detail {

template <Floating T, class Out>
void launch(Reference /*device*/, const Gemm<T, Out>& gemm) {
  const auto at = [](const Matrices<T>& matrices, Index item, Index row, Index column) {
    return convert<double>(
        matrices.data[item * matrices.batch_stride + row * matrices.row_stride + column * matrices.column_stride]);
  };
  Out* c = gemm.c;
  for (Index item = 0; item < gemm.batch; ++item) {
    for (Index i = 0; i < gemm.rows; ++i) {
      for (Index j = 0; j < gemm.columns; ++j) {
        double sum = gemm.bias != nullptr ? gemm.bias[j] : 0;
        for (Index k = 0; k < gemm.depth; ++k) sum += at(gemm.a, item, i, k) * at(gemm.b, item, k, j);
        *c++ = convert<Out>(gemm.clamp(Lane<double>(sum)).value);
      }
    }
  }
}

}  // namespace sampan::detail
