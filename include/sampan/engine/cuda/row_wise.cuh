// Row-wise bodies on a GPU: a thread for each element, so that a warp reads neighbouring columns.
#pragma once

#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail {
namespace nvidia {

template <class C, class Body>
struct RowElement {
  Body body;
  Index columns;

  SAMPAN_DEVICE void operator()(Index at) const { body(at / columns, ColumnRun<Lane<C>>{at % columns}); }
};

}  // namespace nvidia

template <class C, class Body>
void launch(Cuda device, const RowWise<C, Body>& problem) {
  nvidia::for_each_index(device, problem.rows * problem.columns,
                         nvidia::RowElement<C, Body>{problem.body, problem.columns});
}

}  // namespace sampan::detail
