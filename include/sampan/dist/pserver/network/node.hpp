// What a server's transport and a trainer's have in common: delivery, heartbeats, deadlines and goodbyes.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <sampan/dist/pserver/network/link.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::pserver::network {

/// With the deadline D:
/// - A heartbeat goes out after D/8 or 250 ms without a frame, whichever is less. The shorter of the two sides' D
///   counts.
/// - A frame is acknowledged in the receiver's next one, within 50 ms. A message that was cut is sent again whole.
/// - A peer is lost if it does not come in D, sends no byte for D, or its connections keep breaking for D while a
///   message waits. A process that was killed is lost in this way too.
/// - Closing waits up to D for the peers to have everything. After a failure, it gives up on one that is silent for 2
///   s.
///
/// One thread does all of it, TLS included, so a process's traffic is bounded by what one core can encrypt. It reads
/// whatever comes, so only the messages' own rules bound how much can wait in memory.
class Node : public IoThread, protected ConnectionOwner {
 protected:
  using Milliseconds = std::chrono::milliseconds;

  /// How long a process waits where it only does its peer a courtesy.
  static constexpr Duration courtesy = std::chrono::seconds(2);
  /// How long a connection can take over its greeting.
  static constexpr Duration greeting_time = std::chrono::seconds(10);

  Node(const dist::ServerSettings& given, Index peers, Placer placer);

  /// Lets go of the link's connection. `reason` is for the peer.
  virtual void release(Link& link, const std::string& reason) = 0;
  /// The peer's goodbye has been reported.
  virtual void on_goodbye(Link& link) = 0;
  /// The peer has all that was sent, and this process's goodbye.
  virtual void on_delivered(Link& /*link*/) {}
  virtual void on_dismissal(Link& link, const std::string& reason) = 0;
  virtual void on_refusal_order(Link& /*link*/, const std::string& /*reason*/) {}
  /// Whether a connection that belongs to no link still has something to tell.
  virtual bool is_lingering() const { return false; }

  Link& link_at(Index rank) { return links_[static_cast<std::size_t>(rank)]; }
  bool is_closing() const { return closing_since_.has_value(); }

  void log(const std::string& line) const noexcept;
  Greeting greeting_for(Index trainer, Index server) const;

  /// Takes up the conversation on the link's connection, where the peer's greeting says that it stopped.
  void join(Link& link, const Greeting& theirs);

  /// Closes a connection that may be made again.
  void drop(Link& link, const std::string& why);

  /// Gives the peer's last event, once the transport has let go of the callers' memory.
  void report(Link& link, Event::Kind kind, const std::string& reason);

  void end(Link& link, const std::string& reason_for_peer);
  void lose(Link& link, const std::string& reason);

  /// Hands the events to the callers, and ends the thread if closing is done.
  void settle();

  SAMPAN_DECL void on_tick() override;
  SAMPAN_DECL void on_end(const std::string& failure) override;

  const dist::ServerSettings settings_;
  const Duration deadline_;
  std::vector<std::vector<Tcp::endpoint>> addresses_;
  const std::unique_ptr<TlsContext> tls_;
  std::vector<Link> links_;
  std::uint64_t identity_ = 0;

 private:
  /// A payload is acknowledged at once from this size on. Less waits for an answer to ride on, or for the next tick.
  static constexpr std::size_t prompt_bytes = std::size_t{64} << 10;

  /// Keeps a deadline that stands for "never" from overflowing.
  static Duration bounded(Milliseconds span) { return std::min<Milliseconds>(span, std::chrono::years(10)); }

  static std::string text_in(const Array& payload);
  bool is_overdue(const Link& link) const;
  std::string silence_of(const Link& link) const;

  SAMPAN_DECL void obey(std::vector<Order>& orders) final;

  void begin_closing(const std::string& failure);
  void note_progress(Link& link, bool has_progressed);

  /// Throws Broken for a frame that cannot come now. Returns whether the link goes on.
  bool admit(Link& link, const FrameHeader& header);

  SAMPAN_DECL Array on_header(Connection& connection, const FrameHeader& header) final;

  Array find_room(Index peer, const FrameHeader& header) const;

  SAMPAN_DECL void on_frame(Connection& connection, const FrameHeader& header, Array payload) final;

  SAMPAN_DECL void on_sign_of_life(Connection& connection) final;

  SAMPAN_DECL void on_room(Connection& connection) final;

  Placer placer_;
  std::vector<Event> events_;
  std::optional<Duration> closing_since_;
  bool has_failed_ = false;
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/node.ipp>
#endif
