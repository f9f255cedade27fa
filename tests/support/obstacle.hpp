// Lets a test program say that none of its cases can run on this machine.
#pragma once

#include <string>

namespace sampan::test {

/// Asked once, before any case runs. If it gives a reason, the program prints that and exits as skipped.
inline std::string (*find_obstacle)() = nullptr;

}  // namespace sampan::test
