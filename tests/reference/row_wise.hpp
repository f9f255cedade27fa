// Row-wise bodies, an element at a time.
#pragma once

#include <sampan/engine/problems/row_wise.hpp>
#include "reference/device.hpp"

namespace sampan::detail {

template <class C, class Body>
void launch(Reference /*device*/, const RowWise<C, Body>& problem) {
  for (Index row = 0; row < problem.rows; ++row) {
    for (Index column = 0; column < problem.columns; ++column) problem.body(row, ColumnRun<Lane<C>>{column});
  }
}

}  // namespace sampan::detail
