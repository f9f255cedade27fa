// Waiting for other ranks, and telling a slow one from a dead one.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <sampan/dist/job_error.hpp>
#include <string>
#include <thread>
#include <vector>

namespace sampan::detail {

using WaitClock = std::chrono::steady_clock;

/// Polls `is_done`, which must throw once there is no hope. It yields for `eager`, and then sleeps for ever longer, so
/// that ranks with work get the cores.
template <class IsDone>
void poll_until(const IsDone& is_done, WaitClock::duration eager = std::chrono::milliseconds(1)) {
  const WaitClock::time_point start = WaitClock::now();
  while (!is_done()) {
    const WaitClock::duration waited = WaitClock::now() - start;
    if (waited < eager) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<WaitClock::duration>((waited - eager) / 32, std::chrono::milliseconds(1)));
    }
  }
}

std::chrono::milliseconds checked_job_deadline(std::chrono::milliseconds deadline);

/// When each peer was last heard, and when this rank must be heard next.
class Pulses {
 public:
  Pulses(std::size_t peers, std::chrono::milliseconds deadline) : deadline_(deadline), heard_(peers, looked_) {}

  /// How often to call the other members.
  WaitClock::duration tick() const;

  bool take_due_beat();
  void hear(std::size_t peer);
  void excuse(std::size_t peer) { heard_[peer].reset(); }
  bool are_all_excused() const;

  /// One that has not been heard for the deadline.
  std::optional<std::size_t> silent_peer();
  std::string complaint_about(std::size_t peer) const;

 private:
  WaitClock::duration period() const { return WaitClock::duration(deadline_) / 8; }

  std::chrono::milliseconds deadline_;
  WaitClock::time_point looked_ = WaitClock::now();
  WaitClock::time_point next_beat_ = looked_;
  std::vector<std::optional<WaitClock::time_point>> heard_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/waiting.ipp>
#endif
