// Turns Ctrl-C and SIGTERM into a request that a training loop can answer between two steps.
#pragma once

#include <atomic>
#include <csignal>
#include <sampan/core/config.hpp>
#include <sampan/core/os/signal_handler.hpp>

namespace sampan::io {

/// While one lives, SIGINT and SIGTERM do not end the process, but are noted. Nothing else in Sampan handles a signal.
///
/// Once a signal has come, the handlers outlive the object: `timeout` and job schedulers send several, and a repeat
/// must not end a process that is already stopping. A program that goes on instead calls `clear` first.
class SAMPAN_VISIBLE StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  /// The number of the last signal, or zero.
  static int received() { return received_.load(); }
  /// Forgets the signal.
  static void clear() { received_.store(0); }

 private:
  // A handler may touch nothing else.
  static_assert(std::atomic<int>::is_always_lock_free);
  static inline std::atomic<int> received_ = 0;

  static void note(int number) { received_.store(number); }

  detail::SignalHandler interrupt_;
  detail::SignalHandler terminate_;
};

}  // namespace sampan::io

#if !defined(SAMPAN_COMPILED_IO)
#include <sampan/io/checkpoint/impl/stop_signals.ipp>
#endif
