// A TCP connection that carries frames and never blocks, on the system's sockets alone.
#pragma once

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <sampan/dist/collective/waiting.hpp>
#include <sampan/dist/server_settings.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace sampan::detail {

class SocketLink {
 public:
  struct Frame {
    std::uint64_t kind;
    std::string bytes;
  };

  SocketLink() = default;
  SocketLink(SocketLink&& other) noexcept { *this = std::move(other); }
  SocketLink& operator=(SocketLink&& other) noexcept;
  ~SocketLink();

  /// On that address only. The result can do nothing but `accept`.
  static SocketLink listen(const dist::Endpoint& endpoint);

  /// Not open if nobody is waiting.
  SocketLink accept() const { return SocketLink(::accept4(descriptor_, nullptr, nullptr, flags)); }

  /// One attempt, whose result is not open if it has failed.
  static SocketLink connect(const dist::Endpoint& endpoint, std::chrono::milliseconds patience);

  bool is_open() const { return descriptor_ >= 0; }
  /// Whether nothing will come but what `take` still has.
  bool has_ended() const { return has_ended_; }
  bool is_flushed() const { return outgoing_.empty(); }

  void send(std::uint64_t kind, std::string_view bytes = {});
  void flush();

  /// Reads what has come, until `most` bytes wait to be taken. Returns whether there was anything.
  bool receive(std::size_t most = SIZE_MAX);

  /// Nothing is allocated for the length that a frame merely claims.
  std::optional<Frame> take();

 private:
  struct Header {
    std::uint64_t kind;
    std::uint64_t length;
  };
  using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;
  static constexpr int flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

  explicit SocketLink(int descriptor) : descriptor_(descriptor) { switch_on(IPPROTO_TCP, TCP_NODELAY); }

  static bool is_passing(int error) { return error == EAGAIN || error == EINTR; }

  static Addresses resolve(const dist::Endpoint& endpoint);
  void switch_on(int level, int option) const;

  /// TCP lets a socket that retries a closed local port get that very port, and meet itself.
  bool is_own_peer() const;

  int descriptor_ = -1;
  bool has_ended_ = false;
  std::string incoming_;
  std::string outgoing_;
  std::size_t sent_ = 0;  ///< of `outgoing_`
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/socket_link.ipp>
#endif
