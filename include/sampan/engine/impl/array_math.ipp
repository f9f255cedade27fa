// The bodies of engine/array_math.hpp.
#pragma once

#include <sampan/engine/array_math.hpp>

namespace sampan::detail {

SAMPAN_BODY void check_same_device(const char* operation, const Array& first, const Array& other) {
  if (!other.defined() || &other.memory() == &first.memory()) return;
  fail<DeviceError>(operation, ": the operands are on ", first.memory().name(), " and ", other.memory().name(),
                    "; move one with to_device");
}

SAMPAN_BODY Dims checked_broadcast(const char* operation, const Dims& a, const Dims& b) {
  if (a == b) return a;
  if (!can_broadcast(a, b)) {
    fail<ShapeError>(operation, ": ", a, " and ", b,
                     " do not broadcast; counted from the last axis, extents must be equal or one of them 1");
  }
  return broadcast_dims(a, b);
}

}  // namespace sampan::detail
