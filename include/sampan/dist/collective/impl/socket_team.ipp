// The bodies of dist/collective/socket_team.hpp.
#pragma once

#include <sampan/dist/collective/socket_team.hpp>

namespace sampan::detail {

SAMPAN_BODY SocketTeam::SocketTeam(const dist::Ranks& ranks, std::chrono::milliseconds deadline,
                                   std::function<void()> on_failure, const std::function<void(std::string_view)>& log)
    : rank_(static_cast<std::size_t>(checked(ranks).rank)),
      peers_(static_cast<std::size_t>(ranks.size)),
      pulses_(peers_.size(), checked_job_deadline(deadline)),
      on_failure_(std::move(on_failure)) {
  for (std::size_t peer = 0; peer < peers_.size(); ++peer) {
    if (peer == rank_ || (peer != 0 && rank_ != 0)) pulses_.excuse(peer);
  }
  if (peers_.size() == 1) return;
  const dist::Endpoint master = ranks.master.value_or(dist::Endpoint{.host = "127.0.0.1", .port = 29500});
  if (rank_ == 0) {
    admit_all(master, checked_job_deadline(deadline), log);
  } else {
    join(master, checked_job_deadline(deadline));
  }
  for (std::size_t peer = 0; peer < peers_.size(); ++peer) pulses_.hear(peer);
  heart_ = std::thread([this] { beat_until_stopped(); });
}

SAMPAN_BODY void SocketTeam::start_gather(std::string bytes) {
  const std::lock_guard lock(mutex_);
  if (rank_ != 0) return peers_[0].link.send(part, bytes);
  peers_[0].parts.push_back(std::move(bytes));
}

SAMPAN_BODY bool SocketTeam::has_gathered() {
  const std::lock_guard lock(mutex_);
  if (results_.size() < peers_.size() || !is_flushed()) look();
  if (results_.size() >= peers_.size() && is_flushed()) return true;
  if (!failure_.empty()) throw JobError(failure_);
  return false;
}

SAMPAN_BODY std::vector<std::string> SocketTeam::gathered() {
  poll_until([&] { return has_gathered(); });
  const std::lock_guard lock(mutex_);
  return std::exchange(results_, {});
}

SAMPAN_BODY void SocketTeam::require_alive() {
  const std::lock_guard lock(mutex_);
  if (!failure_.empty()) throw JobError(failure_);
}

SAMPAN_BODY void SocketTeam::close() {
  // Rank 0 says farewell last, so that it can still report a failure to those that have.
  poll_until([&] {
    const std::lock_guard lock(mutex_);
    look();
    if (!failure_.empty()) throw JobError(failure_);
    if (!has_closed_ && (rank_ != 0 || pulses_.are_all_excused())) {
      tell_all(closed);
      has_closed_ = true;
    }
    return has_closed_ && pulses_.are_all_excused() && is_flushed();
  });
  abandon();
}

SAMPAN_BODY void SocketTeam::abandon() noexcept {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  wake_.notify_all();
  if (heart_.joinable()) heart_.join();
  for (Peer& peer : peers_) peer.link = {};  // which tells the others
}

SAMPAN_BODY const dist::Ranks& SocketTeam::checked(const dist::Ranks& ranks) {
  if (ranks.rank < 0 || ranks.rank >= ranks.size) {
    fail<ValueError>("job: the rank must be from 0 to the size less one, but they are ", ranks.rank, " and ",
                     ranks.size);
  }
  if (!ranks.master && ranks.local_rank != ranks.rank) {
    fail<ValueError>("job: rank ", ranks.rank, " is not on rank 0's machine; set MASTER_ADDR to that one's address");
  }
  return ranks;
}

SAMPAN_BODY void SocketTeam::join(const dist::Endpoint& master, std::chrono::milliseconds deadline) {
  const WaitClock::time_point end = WaitClock::now() + deadline;
  SocketLink& link = peers_[0].link;
  while (true) {
    link = SocketLink::connect(master, std::min(deadline, std::chrono::milliseconds(3000)));
    if (link.is_open()) break;
    if (WaitClock::now() >= end) fail<JobError>("rank 0 has not come to ", master, " in ", deadline.count(), " ms");
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  const Greeting own{rank_, peers_.size()};
  link.send(greeting, {reinterpret_cast<const char*>(own.data()), sizeof own});
}

SAMPAN_BODY void SocketTeam::admit_all(const dist::Endpoint& master, std::chrono::milliseconds deadline,
                                       const std::function<void(std::string_view)>& log) {
  constexpr std::size_t most_strangers = 64;
  const WaitClock::time_point end = WaitClock::now() + deadline;
  const SocketLink listener = SocketLink::listen(master);
  std::deque<SocketLink> unknown;
  poll_until([&] {
    if (SocketLink link = listener.accept(); link.is_open()) unknown.push_back(std::move(link));
    if (unknown.size() > peers_.size() + most_strangers) unknown.pop_front();
    for (SocketLink& link : unknown) {
      if (!admit(link) && log) log(text("dropped a connection to ", master, " that is no rank's"));
    }
    std::erase_if(unknown, [](const SocketLink& link) { return !link.is_open() || link.has_ended(); });
    if (pulses_.take_due_beat()) tell_all(alive);
    const auto absent = std::find_if(peers_.begin() + 1, peers_.end(), [](Peer& peer) { return !peer.link.is_open(); });
    if (absent != peers_.end() && WaitClock::now() >= end) {
      note_failure(text("rank ", absent - peers_.begin(), " has not come to ", master, " in ", deadline.count(),
                        " ms; if it is on another machine, that name must not be a loopback address on this one"));
    }
    if (!failure_.empty()) throw JobError(failure_);
    return absent == peers_.end();
  });
}

SAMPAN_BODY bool SocketTeam::admit(SocketLink& link) {
  link.receive(2 * sizeof(std::uint64_t) + sizeof(Greeting));
  const std::optional<SocketLink::Frame> frame = link.take();
  if (!frame) return true;
  SocketLink greeter = std::exchange(link, {});
  Greeting said{};
  if (frame->kind != greeting && frame->kind << 8 == greeting << 8) {
    greeter.send(failed, text("this rank speaks version ", static_cast<int>(frame->kind >> 56) - '0',
                              " of the job's protocol, and rank 0 version 1"));
  }
  if (frame->kind != greeting || frame->bytes.size() != sizeof said) return false;
  std::memcpy(said.data(), frame->bytes.data(), sizeof said);
  const auto [rank, size] = said;
  if (size != peers_.size() || rank >= size) {
    note_failure(text("rank ", rank, " takes the job to have ", size, " ranks, and rank 0 to have ", peers_.size()));
  } else if (rank == 0 || peers_[rank].link.is_open()) {
    note_failure(text("two processes take themselves for rank ", rank));
  } else {
    peers_[rank].link = std::move(greeter);
    return true;
  }
  greeter.send(failed, failure_);
  return true;
}

SAMPAN_BODY void SocketTeam::tell_all(Kind kind, std::string_view bytes) {
  for (Peer& peer : peers_) {
    if (peer.link.is_open()) peer.link.send(kind, bytes);
  }
}

SAMPAN_BODY bool SocketTeam::is_flushed() const {
  return std::ranges::all_of(peers_, [](const Peer& peer) { return peer.link.is_flushed(); });
}

SAMPAN_BODY void SocketTeam::note_failure(std::string reason) {
  if (!failure_.empty()) return;
  failure_ = std::move(reason);
  tell_all(failed, failure_);
}

SAMPAN_BODY void SocketTeam::read_from(std::size_t rank) {
  Peer& peer = peers_[rank];
  peer.link.flush();
  if (peer.link.receive()) pulses_.hear(rank);
  while (std::optional<SocketLink::Frame> frame = peer.link.take()) {
    if (frame->kind == part && rank_ == 0) peer.parts.push_back(std::move(frame->bytes));
    if (frame->kind == part && rank_ != 0) results_.push_back(std::move(frame->bytes));
    if (frame->kind == failed) note_failure(frame->bytes);
    if (frame->kind == closed) peer.has_closed = true;
  }
  if (peer.has_closed) {
    pulses_.excuse(rank);
  } else if (peer.link.has_ended()) {
    note_failure(text("rank ", rank, " has failed or died, so the job cannot go on; see its own output"));
  }
}

SAMPAN_BODY void SocketTeam::look() {
  if (!has_closed_ && pulses_.take_due_beat()) tell_all(alive);
  for (std::size_t rank = 0; rank < peers_.size(); ++rank) {
    if (peers_[rank].link.is_open()) read_from(rank);
  }
  if (const std::optional<std::size_t> silent = pulses_.silent_peer()) note_failure(pulses_.complaint_about(*silent));
  if (std::ranges::any_of(peers_, [](const Peer& peer) { return peer.parts.empty(); })) return;
  for (Peer& peer : peers_) {
    tell_all(part, peer.parts.front());
    results_.push_back(std::move(peer.parts.front()));
    peer.parts.pop_front();
  }
}

SAMPAN_BODY void SocketTeam::beat_until_stopped() {
  std::unique_lock lock(mutex_);
  while (failure_.empty() && !wake_.wait_for(lock, pulses_.tick(), [&] { return is_stopped_; })) {
    try {
      look();
    } catch (const std::bad_alloc&) {
      failure_ = "out of memory";
    }
  }
  if (failure_.empty() || !on_failure_) return;
  lock.unlock();
  on_failure_();
}

}  // namespace sampan::detail
