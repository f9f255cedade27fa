// Collects an unknown number of rows in the memory that their tensor will have.
#pragma once

#include <algorithm>
#include <concepts>
#include <sampan/tensor/tensor.hpp>
#include <utility>

namespace sampan::detail {

/// With a good estimate of the rows nothing is copied. Growing a vector and copying it takes as long as parsing does.
template <std::floating_point T>
class RowBuffer {
 public:
  RowBuffer(Index width, Index expected_rows) : width_(width) { reserve(std::max<Index>(expected_rows, 1)); }

  /// Takes as many values as a row has.
  void append(const double* values) {
    if (rows_ == capacity_) reserve(2 * capacity_);
    T* const row = data_ + rows_++ * width_;
    for (Index i = 0; i < width_; ++i) row[i] = static_cast<T>(values[i]);
  }

  Tensor<Shape<dyn, dyn>, T> finish() {
    if (capacity_ > rows_ + rows_ / 4) reserve(rows_);
    return TensorAccess::wrap<Tensor<Shape<dyn, dyn>, T>>(Value{array_.sliced(0, 0, rows_)});
  }

 private:
  void reserve(Index rows) {
    Array other(Cpu::memory(), dtype_of<T>, {rows, width_});
    std::copy_n(data_, rows_ * width_, other.data<T>());
    array_ = std::move(other);
    data_ = array_.data<T>();
    capacity_ = rows;
  }

  Index width_;
  Index rows_ = 0;
  Index capacity_ = 0;
  Array array_;
  T* data_ = nullptr;
};

}  // namespace sampan::detail
