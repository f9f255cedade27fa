// Work on the rows of matrices whose columns do not depend on one another. One body serves every back end.
#pragma once

#include <concepts>
#include <sampan/engine/lane.hpp>

namespace sampan::detail {

/// One lane's worth of columns; only `count` of them unless it is `Whole`.
template <class L, bool Whole = true>
struct ColumnRun {
  Index start;
  Index count = 0;

  /// `row` points at column 0.
  SAMPAN_HD L load(const typename L::Value* row) const {
    return Whole ? L::load(row + start) : L::load(row + start, count);
  }
  /// Asks a CPU's cache for these columns of a row that is needed soon.
  SAMPAN_HD void expect([[maybe_unused]] const typename L::Value* row) const {
#if !defined(__CUDA_ARCH__)
    __builtin_prefetch(row + start);
#endif
  }
  SAMPAN_HD void store(typename L::Value* row, const L& lanes) const {
    if constexpr (Whole) {
      lanes.store(row + start);
    } else {
      lanes.store(row + start, count);
    }
  }
};

/// Covers [rows, columns] with calls of `body(row, ColumnRun<L, Whole>)`, in any order and side by side. The body holds
/// values and pointers, and its call operator is a SAMPAN_HD template.
template <std::floating_point C, class Body>
struct RowWise {
  Body body;
  Index rows;
  Index columns;
  Index work_per_element;  ///< roughly, in simple operations
};

}  // namespace sampan::detail
