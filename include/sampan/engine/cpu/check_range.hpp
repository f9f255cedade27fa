// Checking the range of data on the CPU.
#pragma once

#include <sampan/core/device.hpp>
#include <sampan/engine/cpu/dispatch.hpp>
#include <sampan/engine/prebuilt.hpp>
#include <sampan/engine/problems/check_range.hpp>

namespace sampan::detail {

template <class C>
void launch(Cpu /*device*/, const CheckRange<C>& check) {
  bool is_right = true;
  cpu::with_lanes<C>([&]<class L>(cpu::LaneTag<L>) SAMPAN_INLINE_LAMBDA {
    L outside = 0;
    cpu::for_each_run<L>(check.count, [&](auto run) SAMPAN_INLINE_LAMBDA {
      outside = where(check.range.excludes(run.load(check.values)), L(1), outside);
    });
    is_right = outside.total() == 0;
  });
  for (Index i = 0; !is_right && i < check.count; ++i) {
    if (check.range.excludes(Lane<C>(check.values[i]))) check.range.refuse(check.values[i], i);
  }
}

SAMPAN_PREBUILT(void launch(Cpu, const CheckRange<float>&));

}  // namespace sampan::detail
