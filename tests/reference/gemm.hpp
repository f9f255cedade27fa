// The plain matrix product.
#pragma once

#include <cstddef>
#include <sampan/engine/problems/gemm.hpp>
#include <vector>
#include "reference/device.hpp"
#include "reference/runs.hpp"

namespace sampan::detail {

template <Floating T, class Out>
void launch(Reference /*device*/, const Gemm<T, Out>& gemm) {
  if (gemm.batch * gemm.rows * gemm.columns == 0) return;
  const auto line = [&](const T* data, Index start, Index stride) {
    return gemm.depth == 0 ? std::vector<double>() : reference::in_doubles(data + start, gemm.depth, stride);
  };
  const Matrices<T>& a = gemm.a;
  const Matrices<T>& b = gemm.b;
  Out* c = gemm.c;
  for (Index item = 0; item < gemm.batch; ++item) {
    std::vector<std::vector<double>> columns(static_cast<std::size_t>(gemm.columns));
    for (Index j = 0; j < gemm.columns; ++j) {
      columns[j] = line(b.data, item * b.batch_stride + j * b.column_stride, b.row_stride);
    }
    for (Index i = 0; i < gemm.rows; ++i) {
      const std::vector<double> row = line(a.data, item * a.batch_stride + i * a.row_stride, a.column_stride);
      for (Index j = 0; j < gemm.columns; ++j) {
        const double bias = gemm.bias != nullptr ? gemm.bias[j] : 0;
        const double sum = reference::add_products(bias, row.data(), columns[j].data(), gemm.depth);
        *c++ = convert<Out>(gemm.clamp(Lane<double>(sum)).value);
      }
    }
  }
}

}  // namespace sampan::detail
