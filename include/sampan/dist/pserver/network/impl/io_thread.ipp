// The bodies of dist/pserver/network/io_thread.hpp.
#pragma once

#include <sampan/dist/pserver/network/io_thread.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY void WakingClock::wind() {
  const auto instant = std::chrono::steady_clock::now();
  counted_ = at(instant);
  wound_ = instant;
}

SAMPAN_BODY Duration WakingClock::at(std::chrono::steady_clock::time_point instant) const {
  return counted_ + std::min(instant - wound_, 2 * tick_);
}

SAMPAN_BODY void IoThread::send(Index peer, Message message) {
  check_peer(peer);
  if (const Array& payload = message.payload; payload.defined()) {
    if (payload.bytes() > most_payload_bytes) {
      fail<ValueError>("a message can carry ", most_payload_bytes, " bytes, but this one has ", payload.bytes(),
                       "; use more servers");
    }
    if (!is_plain(payload)) fail<ValueError>("a message's payload must be contiguous and on the host");
  }
  submit({Order::Kind::send, peer, std::move(message)});
}

SAMPAN_BODY void IoThread::refuse(Index peer, std::string_view reason) {
  check_peer(peer);
  submit({Order::Kind::refuse, peer, Message(), std::string(reason)});
  mailbox_.await_refusals();
}

SAMPAN_BODY void IoThread::close(std::string_view failure) noexcept {
  const std::lock_guard lock(closing_mutex_);
  if (!thread_.joinable()) return;
  try {
    submit({Order::Kind::close, 0, Message(), std::string(failure)});
  } catch (const std::exception&) {
    io_.stop();
  }
  thread_.join();
}

SAMPAN_BODY void IoThread::launch() {
  struct BlockedSignals {
    BlockedSignals() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  };
  const BlockedSignals blocked;
  thread_ = std::thread([this] { run(); });
}

SAMPAN_BODY void IoThread::check_peer(Index peer) const {
  if (peer < 0 || peer >= peers_) fail<ValueError>("a peer must be from 0 to ", peers_ - 1, ", but it is ", peer);
}

SAMPAN_BODY void IoThread::submit(Order order) {
  if (!mailbox_.put(std::move(order))) return;
  asio::post(io_.get_executor(), std::function<void()>([this] {
               mailbox_.take_orders(orders_);
               obey(orders_);
               orders_.clear();
             }));
}

SAMPAN_BODY void IoThread::run() {
  std::string failure;
  try {
    tick();
    io_.run();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  orders_.clear();
  on_end(failure);
  mailbox_.shut();
}

SAMPAN_BODY void IoThread::tick() {
  clock_.wind();
  on_tick();
  timer_.expires_after(clock_.tick());
  timer_.async_wait(Handler([this](const ErrorCode& /*error*/) { tick(); }));
}

}  // namespace sampan::detail::pserver::network
