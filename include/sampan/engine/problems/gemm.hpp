// Matrix products.
#pragma once

#include <sampan/engine/lane.hpp>

namespace sampan::detail {

/// A batch of matrices, each stored row by row or column by column: one stride is 1, and the other is at least 1 and
/// at least the length of what it steps over. A batch stride of zero repeats one matrix.
template <class T>
struct Matrices {
  const T* data;
  Index row_stride;
  Index column_stride;
  Index batch_stride = 0;
};

/// c = clamp(a b + bias). `Out` is `T`, or Compute<T> for the gradient of a weight.
template <Floating T, class Out = T>
struct Gemm {
  Index batch = 1;
  Index rows;
  Index columns;
  Index depth;
  Matrices<T> a;                     ///< [batch, rows, depth]
  Matrices<T> b;                     ///< [batch, depth, columns]
  const Compute<T>* bias = nullptr;  ///< [columns], optional
  Clamp clamp{};
  Out* c;  ///< [batch, rows, columns]
};

}  // namespace sampan::detail
