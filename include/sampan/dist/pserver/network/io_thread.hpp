// The thread of a transport, its clock, and the callers' side of it.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/post.hpp>
#include <chrono>
#include <csignal>
#include <exception>
#include <mutex>
#include <sampan/dist/pserver/network/mailbox.hpp>
#include <sampan/dist/pserver/network/sockets.hpp>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace sampan::detail::pserver::network {

using Duration = std::chrono::steady_clock::duration;

/// Measures how long this process has been able to listen. A stop or a starvation counts as two ticks at most, so that
/// the process does not take its own absence for the silence of its peers.
class WakingClock {
 public:
  explicit WakingClock(Duration tick) : tick_(tick) {}

  Duration tick() const { return tick_; }
  Duration now() const { return at(std::chrono::steady_clock::now()); }
  /// To be called once in each tick.
  void wind();

 private:
  Duration at(std::chrono::steady_clock::time_point instant) const;

  Duration tick_;
  Duration counted_{};
  std::chrono::steady_clock::time_point wound_ = std::chrono::steady_clock::now();
};

/// The most derived class calls `launch` last in its constructor, and `close` in its destructor. All that is not public
/// runs on the thread.
class IoThread : public Transport {
 public:
  SAMPAN_DECL void send(Index peer, Message message) final;

  Event next() final { return mailbox_.next(); }

  SAMPAN_DECL void refuse(Index peer, std::string_view reason) override;

  SAMPAN_DECL void close(std::string_view failure) noexcept final;

 protected:
  static constexpr std::string_view unclosed = "it ended without finishing its part of the job";

  IoThread(Index peers, Duration tick) : mailbox_(static_cast<std::size_t>(peers)), clock_(tick), peers_(peers) {}

  static bool is_plain(const Array& array) { return array.memory().is_host() && array.is_contiguous(); }

  /// The thread inherits a mask that leaves every signal to the application's own threads.
  void launch();

  virtual void obey(std::vector<Order>& orders) = 0;
  virtual void on_tick() = 0;
  /// The thread ends: because `io_` was stopped, or with this failure of its own.
  virtual void on_end(const std::string& failure) = 0;

  asio::io_context io_{1};
  Mailbox mailbox_;
  WakingClock clock_;

 private:
  void check_peer(Index peer) const;
  void submit(Order order);
  void run();
  void tick();

  using Steady = std::chrono::steady_clock;

  Index peers_;
  asio::basic_waitable_timer<Steady, asio::wait_traits<Steady>, Executor> timer_{io_};
  std::vector<Order> orders_;
  std::mutex closing_mutex_;
  std::thread thread_;
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/io_thread.ipp>
#endif
