// Turns Ctrl-C and SIGTERM into a request that a training loop can answer between two steps.
#pragma once

#include <atomic>
#include <csignal>
#include <stdexcept>
#include <string>

namespace examples {

/// Thrown once the run has been saved. The program then exits with 128 + `signal`, as shells report one.
struct Stopped : std::runtime_error {
  Stopped(int number, const std::string& message) : std::runtime_error(message), signal(number) {}

  int signal;
};

/// In force while it lives. A repeated signal changes nothing, since `timeout` and job schedulers send several.
class StopSignals {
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
    // Once stopping, a repeat must not cut the last message short.
    if (received() != 0) return;
    ::sigaction(SIGINT, &usual_interrupt_, nullptr);
    ::sigaction(SIGTERM, &usual_terminate_, nullptr);
  }

  /// The signal's number, or zero.
  static int received() { return received_.load(); }

 private:
  static_assert(std::atomic<int>::is_always_lock_free);
  static inline std::atomic<int> received_ = 0;

  struct sigaction usual_interrupt_ {};
  struct sigaction usual_terminate_ {};
};

}  // namespace examples
