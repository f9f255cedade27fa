// The plain kernels that tests compare the fast ones with. Nothing in the library includes this folder.
#pragma once

#include <sampan/core/device.hpp>

namespace sampan::detail {

/// Selects the reference kernels, which work on host memory: simple loops, in double, on one thread.
struct Reference : DeviceTag {};

}  // namespace sampan::detail
