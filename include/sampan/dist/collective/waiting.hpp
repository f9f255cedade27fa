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

inline std::chrono::milliseconds checked_job_deadline(std::chrono::milliseconds deadline) {
  if (deadline.count() <= 0)
    fail<ValueError>("job: the deadline must be positive, but it is ", deadline.count(), " ms");
  return std::min<std::chrono::milliseconds>(deadline, std::chrono::hours(24 * 365));  // the clock must not overflow
}

/// When each peer was last heard, and when this rank must be heard next.
class Pulses {
 public:
  Pulses(std::size_t peers, std::chrono::milliseconds deadline) : deadline_(deadline), heard_(peers, looked_) {}

  /// How often to call the other members.
  WaitClock::duration tick() const {
    return std::min<WaitClock::duration>(period() / 2, std::chrono::milliseconds(100));
  }

  bool take_due_beat() {
    if (WaitClock::now() < next_beat_) return false;
    next_beat_ = WaitClock::now() + period();
    return true;
  }

  void hear(std::size_t peer) {
    if (heard_[peer]) heard_[peer] = WaitClock::now();
  }
  void excuse(std::size_t peer) { heard_[peer].reset(); }
  bool are_all_excused() const {
    return std::ranges::none_of(heard_, [](const auto& heard) { return heard.has_value(); });
  }

  /// One that has not been heard for the deadline.
  std::optional<std::size_t> silent_peer() {
    const WaitClock::time_point now = WaitClock::now();
    // A scheduler may suspend the whole job. Time in which nobody listened does not count.
    const bool was_away = now - looked_ > deadline_ / 2;
    looked_ = now;
    for (std::size_t peer = 0; peer < heard_.size(); ++peer) {
      if (was_away) hear(peer);
      if (now - heard_[peer].value_or(now) >= deadline_) return peer;
    }
    return std::nullopt;
  }
  std::string complaint_about(std::size_t peer) const {
    return text("rank ", peer, " has been silent for ", deadline_.count(),
                " ms, so it has died or stalled; restart the job, or raise FLAGS_rpc_deadline");
  }

 private:
  WaitClock::duration period() const { return WaitClock::duration(deadline_) / 8; }

  std::chrono::milliseconds deadline_;
  WaitClock::time_point looked_ = WaitClock::now();
  WaitClock::time_point next_beat_ = looked_;
  std::vector<std::optional<WaitClock::time_point>> heard_;
};

}  // namespace sampan::detail
