// Checking the range of data on a GPU. A value outside it raises the fault.
#pragma once

#include <sampan/engine/cuda/fault.hpp>
#include <sampan/engine/cuda/for_each.cuh>
#include <sampan/engine/problems/check_range.hpp>

namespace sampan::detail {
namespace nvidia {

template <class C>
struct CheckValue {
  CheckRange<C> check;
  Fault* fault;

  SAMPAN_DEVICE void operator()(Index at) const {
    if (const C value = check.values[at]; check.range.excludes(value)) fault->raise(check.range, value, at);
  }
};

}  // namespace nvidia

template <class C>
void launch(Cuda device, const CheckRange<C>& check) {
  nvidia::for_each_index(device, check.count, nvidia::CheckValue<C>{check, device.memory().fault()});
}

}  // namespace sampan::detail
