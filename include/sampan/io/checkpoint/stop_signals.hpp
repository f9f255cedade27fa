// Turns Ctrl-C and SIGTERM into a request that a training loop can answer between two steps.
#pragma once

#include <atomic>
#include <csignal>
#include <sampan/core/config.hpp>

namespace sampan::io {

/// While one lives, SIGINT and SIGTERM do not end the process, but are noted. Nothing else in Sampan handles a signal.
///
/// Once a signal has come, the handlers outlive the object: `timeout` and job schedulers send several, and a repeat
/// must not end a process that is already stopping. A program that goes on instead calls `clear` first.
class SAMPAN_VISIBLE StopSignals {
 public:
  StopSignals() {
    struct sigaction action {};
    action.sa_handler = [](int signal) { received_.store(signal); };
    action.sa_flags = SA_RESTART;
    ::sigaction(SIGINT, &action, &usual_interrupt_);
    ::sigaction(SIGTERM, &action, &usual_terminate_);
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    if (received() != 0) return;
    ::sigaction(SIGINT, &usual_interrupt_, nullptr);
    ::sigaction(SIGTERM, &usual_terminate_, nullptr);
  }

  /// The number of the last signal, or zero.
  static int received() { return received_.load(); }
  /// Forgets the signal.
  static void clear() { received_.store(0); }

 private:
  // A handler may touch nothing else.
  static_assert(std::atomic<int>::is_always_lock_free);
  static inline std::atomic<int> received_ = 0;

  struct sigaction usual_interrupt_ {};
  struct sigaction usual_terminate_ {};
};

}  // namespace sampan::io
