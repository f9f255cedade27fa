// The bodies of io/checkpoint/stop_signals.hpp.
#pragma once

#include <sampan/io/checkpoint/stop_signals.hpp>

namespace sampan::io {

SAMPAN_BODY StopSignals::StopSignals() {
  interrupt_.install<note>(SIGINT);
  terminate_.install<note>(SIGTERM);
}

SAMPAN_BODY StopSignals::~StopSignals() {
  if (received() != 0) return;
  interrupt_.restore();
  terminate_.restore();
}

}  // namespace sampan::io
