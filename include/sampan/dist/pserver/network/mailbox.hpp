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
  bool put(Order order) {
    const std::lock_guard lock(mutex_);
    if (shut_) return false;
    refusals_ += order.kind == Order::Kind::refuse ? 1 : 0;
    orders_.push_back(std::move(order));
    return orders_.size() == 1;
  }

  /// Swaps the waiting orders with an empty list.
  void take_orders(std::vector<Order>& orders) {
    const std::lock_guard lock(mutex_);
    orders.swap(orders_);
  }

  /// Empties `events`.
  void publish(std::vector<Event>& events) {
    if (events.empty()) return;
    {
      const std::lock_guard lock(mutex_);
      for (Event& event : events) events_.push_back(std::move(event));
    }
    events.clear();
    changed_.notify_all();
  }

  /// The transport's thread bounds the wait: it reports each silent peer, and shuts the mailbox when it ends.
  Event next() {
    std::unique_lock lock(mutex_);
    while (events_.empty()) {
      if (remaining_ == 0 || shut_) fail<JobError>("no message can come, since every peer has left or been lost");
      changed_.wait(lock);
    }
    Event event = std::move(events_.front());
    events_.pop_front();
    if (event.kind != Event::Kind::message) {
      ended_[static_cast<std::size_t>(event.peer)] = true;
      if (--remaining_ == 0) changed_.notify_all();
    }
    return event;
  }

  /// Completes a refusal: it is as if the peer had never come.
  void forget(Index peer) {
    const std::lock_guard lock(mutex_);
    std::erase_if(events_, [peer](const Event& event) { return event.peer == peer; });
    if (ended_[static_cast<std::size_t>(peer)]) ++remaining_;
    ended_[static_cast<std::size_t>(peer)] = false;
    --refusals_;
    changed_.notify_all();
  }

  void await_refusals() {
    std::unique_lock lock(mutex_);
    while (refusals_ > 0 && !shut_) changed_.wait(lock);
  }

  void shut() {
    const std::lock_guard lock(mutex_);
    shut_ = true;
    orders_.clear();
    changed_.notify_all();
  }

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
