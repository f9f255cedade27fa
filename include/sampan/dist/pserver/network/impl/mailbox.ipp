// The bodies of dist/pserver/network/mailbox.hpp.
#pragma once

#include <sampan/dist/pserver/network/mailbox.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY bool Mailbox::put(Order order) {
  const std::lock_guard lock(mutex_);
  if (shut_) return false;
  refusals_ += order.kind == Order::Kind::refuse ? 1 : 0;
  orders_.push_back(std::move(order));
  return orders_.size() == 1;
}

SAMPAN_BODY void Mailbox::take_orders(std::vector<Order>& orders) {
  const std::lock_guard lock(mutex_);
  orders.swap(orders_);
}

SAMPAN_BODY void Mailbox::publish(std::vector<Event>& events) {
  if (events.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    for (Event& event : events) events_.push_back(std::move(event));
  }
  events.clear();
  changed_.notify_all();
}

SAMPAN_BODY Event Mailbox::next() {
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

SAMPAN_BODY void Mailbox::forget(Index peer) {
  const std::lock_guard lock(mutex_);
  std::erase_if(events_, [peer](const Event& event) { return event.peer == peer; });
  if (ended_[static_cast<std::size_t>(peer)]) ++remaining_;
  ended_[static_cast<std::size_t>(peer)] = false;
  --refusals_;
  changed_.notify_all();
}

SAMPAN_BODY void Mailbox::await_refusals() {
  std::unique_lock lock(mutex_);
  while (refusals_ > 0 && !shut_) changed_.wait(lock);
}

SAMPAN_BODY void Mailbox::shut() {
  const std::lock_guard lock(mutex_);
  shut_ = true;
  orders_.clear();
  changed_.notify_all();
}

}  // namespace sampan::detail::pserver::network
