// The bodies of dist/collective/waiting.hpp.
#pragma once

#include <sampan/dist/collective/waiting.hpp>

namespace sampan::detail {

SAMPAN_BODY std::chrono::milliseconds checked_job_deadline(std::chrono::milliseconds deadline) {
  if (deadline.count() <= 0)
    fail<ValueError>("job: the deadline must be positive, but it is ", deadline.count(), " ms");
  return std::min<std::chrono::milliseconds>(deadline, std::chrono::hours(24 * 365));  // the clock must not overflow
}

SAMPAN_BODY WaitClock::duration Pulses::tick() const {
  return std::min<WaitClock::duration>(period() / 2, std::chrono::milliseconds(100));
}

SAMPAN_BODY bool Pulses::take_due_beat() {
  if (WaitClock::now() < next_beat_) return false;
  next_beat_ = WaitClock::now() + period();
  return true;
}

SAMPAN_BODY void Pulses::hear(std::size_t peer) {
  if (heard_[peer]) heard_[peer] = WaitClock::now();
}

SAMPAN_BODY bool Pulses::are_all_excused() const {
  return std::ranges::none_of(heard_, [](const auto& heard) { return heard.has_value(); });
}

SAMPAN_BODY std::optional<std::size_t> Pulses::silent_peer() {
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

SAMPAN_BODY std::string Pulses::complaint_about(std::size_t peer) const {
  return text("rank ", peer, " has been silent for ", deadline_.count(),
              " ms, so it has died or stalled; restart the job, or raise FLAGS_rpc_deadline");
}

}  // namespace sampan::detail
