// The bodies of io/checkpoint/stop_signals.hpp.
#pragma once

#include <sampan/io/checkpoint/stop_signals.hpp>

namespace sampan::io {

SAMPAN_BODY StopSignals::StopSignals() {
  struct sigaction action {};
  action.sa_handler = [](int signal) { received_.store(signal); };
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, &usual_interrupt_);
  ::sigaction(SIGTERM, &action, &usual_terminate_);
}

SAMPAN_BODY StopSignals::~StopSignals() {
  if (received() != 0) return;
  ::sigaction(SIGINT, &usual_interrupt_, nullptr);
  ::sigaction(SIGTERM, &usual_terminate_, nullptr);
}

}  // namespace sampan::io
