// The device that device-generic tests run on.
#pragma once

#include <sampan/core/device.hpp>

namespace sampan::test {

using Device = Cpu;

}  // namespace sampan::test
