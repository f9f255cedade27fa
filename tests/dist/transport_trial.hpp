// For tests of the transport: plain sockets on loopback, a proxy that cuts connections, and a small job.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>
#include <sampan/dist/pserver/network.hpp>
#include <sampan/dist/pserver/network/frames.hpp>
#include <sampan/dist/pserver/network/greeting.hpp>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace sampan::test::transport {

namespace pserver = detail::pserver;
using detail::Array;
using pserver::Event;
using pserver::Message;
using pserver::Transport;
using std::chrono::milliseconds;

/// Far more than anything here takes on a loaded machine.
inline constexpr milliseconds ample{30000};

inline bool eventually(const std::function<bool()>& holds) {
  const auto limit = std::chrono::steady_clock::now() + ample;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > limit) return false;
    std::this_thread::sleep_for(milliseconds(2));
  }
  return true;
}

/// A blocking socket on 127.0.0.1.
class PlainSocket {
 public:
  explicit PlainSocket(int descriptor = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) : descriptor_(descriptor) {
    const int on = 1;
    const timeval limit{ample.count() / 1000, 0};
    ::setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    ::setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
      ::setsockopt(descriptor_, SOL_SOCKET, option, &limit, sizeof limit);
  }
  PlainSocket(PlainSocket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~PlainSocket() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  int descriptor() const { return descriptor_; }

  /// Takes a free port. Until this socket listens, a server can take it too, but the system gives it to nobody else.
  std::uint16_t reserve_port() const {
    sockaddr_in address = loopback(0);
    socklen_t length = sizeof address;
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(descriptor_, generic, length) != 0 || ::getsockname(descriptor_, generic, &length) != 0) {
      throw std::runtime_error("no port is free");
    }
    return ntohs(address.sin_port);
  }
  void listen() const { ::listen(descriptor_, 64); }
  PlainSocket accept() const { return PlainSocket(::accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC)); }
  bool connect(std::uint16_t port) const {
    const sockaddr_in address = loopback(port);
    return ::connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  }

  bool is_readable(int wait_ms = 0) const {
    pollfd watched{descriptor_, POLLIN, 0};
    return ::poll(&watched, 1, wait_ms) > 0;
  }
  bool write(std::string_view bytes) const {
    return ::send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }
  /// Empty at the end.
  std::string read(std::size_t most, int flags = 0) const {
    std::string bytes(most, '\0');
    bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(::recv(descriptor_, bytes.data(), most, flags), 0)));
    return bytes;
  }
  std::string read_to_end() const {
    std::string all;
    for (std::string more = read(4096); !more.empty(); more = read(4096)) all += more;
    return all;
  }

 private:
  static sockaddr_in loopback(std::uint16_t port) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return address;
  }

  int descriptor_;
};

/// Passes one connection at a time on to a port, and cuts it when either direction has used its allowance.
class CuttingProxy {
 public:
  /// Bytes to the server, and bytes from it.
  using Allowance = std::array<std::size_t, 2>;
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  /// `allow` is asked for each connection, on the proxy's thread.
  explicit CuttingProxy(std::uint16_t target, std::function<Allowance()> allow = {})
      : port(listener_.reserve_port()), target_(target), allow_(std::move(allow)) {
    listener_.listen();
    thread_ = std::thread([this] {
      while (!stopping_) {
        if (listener_.is_readable(5)) relay(listener_.accept());
      }
    });
  }
  ~CuttingProxy() {
    stopping_ = true;
    thread_.join();
  }

  /// The first bytes that have passed, in both directions.
  std::string overheard() {
    const std::lock_guard lock(mutex_);
    return overheard_;
  }

 private:
  PlainSocket listener_;

 public:
  const std::uint16_t port;
  std::atomic<int> cuts = 0;
  std::atomic<bool> blocked = false;  ///< cuts every connection at once
  std::atomic<bool> forgets = false;  ///< leaves the present connection open, and passes nothing more on it

 private:
  void relay(PlainSocket trainer) {
    std::array<PlainSocket, 2> ends{std::move(trainer), PlainSocket()};
    if (blocked || !ends[1].connect(target_)) return;
    Allowance left = allow_ ? allow_() : Allowance{unlimited, unlimited};
    while (!stopping_ && !blocked) {
      if (forgets.exchange(false)) return forgotten_.push_back(std::move(ends));
      std::array<pollfd, 2> watched{{{ends[0].descriptor(), POLLIN, 0}, {ends[1].descriptor(), POLLIN, 0}}};
      ::poll(watched.data(), watched.size(), 5);
      for (std::size_t from = 0; from < 2; ++from) {
        if (watched[from].revents == 0) continue;
        const std::string bytes = ends[from].read(std::min<std::size_t>(left[from], 32768));
        if (const std::lock_guard lock(mutex_); overheard_.size() < 65536) overheard_ += bytes;
        if (bytes.empty() || !ends[1 - from].write(bytes)) return;
        left[from] -= bytes.size();
        if (left[from] > 0) continue;
        ++cuts;
        return;
      }
    }
  }

  std::uint16_t target_;
  std::function<Allowance()> allow_;
  std::vector<std::array<PlainSocket, 2>> forgotten_;
  std::mutex mutex_;
  std::string overheard_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

/// The settings of a job on free ports, and its log.
class Trial {
 public:
  explicit Trial(Index trainers = 1, std::size_t servers = 1) : held(servers) {
    settings.trainers = trainers;
    settings.deadline = ample;
    settings.servers.clear();
    for (const PlainSocket& socket : held) settings.servers.push_back({"127.0.0.1", socket.reserve_port()});
    settings.log = [this](std::string_view line) {
      const std::lock_guard lock(mutex_);
      log_.append(line).append("\n");
    };
  }

  std::uint16_t port() const { return settings.servers[0].port; }
  std::unique_ptr<Transport> server(Index rank = 0) const { return pserver::listen_for_trainers(as(rank)); }
  std::unique_ptr<Transport> trainer(Index rank = 0, pserver::Placer placer = {}) const {
    return pserver::connect_to_servers(as(rank), std::move(placer));
  }
  std::unique_ptr<Transport> trainer_behind(const CuttingProxy& proxy, pserver::Placer placer = {}) const {
    dist::ServerSettings diverted = settings;
    diverted.servers[0].port = proxy.port;
    return pserver::connect_to_servers(diverted, std::move(placer));
  }

  std::string log() {
    const std::lock_guard lock(mutex_);
    return log_;
  }
  bool logs(std::string_view words) {
    return eventually([&] { return log().find(words) != std::string::npos; });
  }

  std::vector<PlainSocket> held;
  dist::ServerSettings settings;

 private:
  dist::ServerSettings as(Index rank) const {
    dist::ServerSettings own = settings;
    own.rank = rank;
    return own;
  }

  std::mutex mutex_;
  std::string log_;
};

template <std::size_t N>
std::string as_string(const std::array<std::byte, N>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), N};
}

inline Array payload_of(std::string_view bytes) {
  return Array::from_host(Cpu::memory(), DType::u8, Dims{std::ssize(bytes)}, bytes.data());
}

inline std::string bytes_in(const Array& payload) {
  return payload.defined() ? std::string(payload.data<char>(), payload.bytes()) : std::string();
}

/// An event as a line that a test can compare.
inline std::string described(const Event& event) {
  if (event.kind == Event::Kind::message) return detail::text("message ", event.message.kind, " from ", event.peer);
  return event.kind == Event::Kind::left ? detail::text(event.peer, " left") : "lost: " + event.reason;
}

/// Whether a message gets from a trainer to server 0, and another back.
inline bool can_talk(Transport& trainer, Transport& server) {
  trainer.send(0, {.kind = 41});
  const Event question = server.next();
  if (question.message.kind != 41) return false;
  server.send(question.peer, {.kind = 42});
  return trainer.next().message.kind == 42;
}

}  // namespace sampan::test::transport
