// All that a transport's thread and its callers share: orders one way, and events the other.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <sampan/dist/pserver/transport.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::pserver::network {

struct Order {
  enum class Kind : std::uint8_t { send, refuse, close };

  Kind kind;
  Index peer = 0;
  Message message{};
  std::string reason{};
};

class Mailbox {
 public:
  explicit Mailbox(std::size_t peers) : ended_(peers), remaining_(peers) {}

  /// Returns whether the transport's thread must be woken for it.
  bool put(Order order);

  /// Swaps the waiting orders with an empty list.
  void take_orders(std::vector<Order>& orders);

  /// Empties `events`.
  void publish(std::vector<Event>& events);

  /// The transport's thread bounds the wait: it reports each silent peer, and shuts the mailbox when it ends.
  Event next();

  /// Completes a refusal: it is as if the peer had never come.
  void forget(Index peer);

  void await_refusals();
  void shut();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Order> orders_;
  std::deque<Event> events_;
  std::vector<bool> ended_;  // as far as `next` has told
  std::size_t remaining_;
  int refusals_ = 0;
  bool shut_ = false;
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/mailbox.ipp>
#endif
