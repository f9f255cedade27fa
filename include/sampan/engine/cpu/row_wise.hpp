// Row-wise bodies on the CPU.
#pragma once

#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/cpu/parallel.hpp>
#include <sampan/engine/problems/row_wise.hpp>

namespace sampan::detail {

template <class C, class Body>
void launch(Cpu /*device*/, const RowWise<C, Body>& problem) {
  cpu::parallel_for(problem.rows, problem.columns * problem.work_per_element, [&](cpu::Range rows) {
    cpu::with_lanes<C>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
      const Body body = problem.body;  // a copy, which the stores cannot alias
      const Index columns = problem.columns;
      for (Index row = rows.begin; row < rows.end; ++row) {
        Index start = 0;
        for (; start + L::width <= columns; start += L::width) body(row, ColumnRun<L>{start});
        if constexpr (L::width > 1) {
          if (start < columns) body(row, ColumnRun<L, false>{start, columns - start});
        }
      }
    });
  });
}

}  // namespace sampan::detail
