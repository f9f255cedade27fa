// The bytes of one socket, in plaintext or through TLS. Nothing here waits.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <sampan/dist/pserver/network/greeting.hpp>
#include <sampan/dist/pserver/network/sockets.hpp>
#include <sampan/dist/pserver/network/tls.hpp>
#include <span>
#include <utility>

namespace sampan::detail::pserver::network {

/// Only reading reports that the socket has failed, so that what the peer said before it went is not lost.
class Stream final : private Wire {
 public:
  explicit Stream(asio::io_context& io) : socket_(io) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  Socket& socket() { return socket_; }
  void start_tls(const TlsContext& context, bool is_server) { tls_ = context.open(*this, is_server); }
  bool is_tls() const { return tls_ != nullptr; }
  /// Whether the last write found the socket full.
  bool is_full() const { return full_; }
  /// Whether any byte has come since the last call, even a part of a TLS record.
  bool take_sign_of_life() { return std::exchange(heard_, false); }

  /// The next byte on the socket, which stays there.
  std::optional<std::byte> peek();

  /// Goes on with the handshake, and returns whether it is over.
  bool shake_hands();

  /// Returns 0 if nothing is there.
  std::size_t read(std::span<std::byte> room);

  /// Reads past TLS, for bytes that are thrown away.
  std::size_t read_raw(std::span<std::byte> room);

  /// Returns how much it took of the two together. What it leaves must come first in the next call.
  std::size_t write(std::span<const std::byte> head, std::span<const std::byte> tail);

  void close();

 private:
  std::size_t receive(void* bytes, std::size_t count, Socket::message_flags flags) noexcept;
  std::size_t transmit(const std::array<asio::const_buffer, 2>& buffers) noexcept;

  std::size_t pull(void* bytes, std::size_t count) noexcept override { return receive(bytes, count, 0); }
  SAMPAN_DECL std::size_t push(const void* bytes, std::size_t count) noexcept override;
  void check_socket() const;

  /// Whether a call to OpenSSL that did not succeed only lacked bytes or room.
  bool is_waiting(int result) const;

  Socket socket_;
  std::unique_ptr<SSL, FreeOpenSsl> tls_;
  ErrorCode read_error_;
  std::optional<char> first_byte_;
  Socket::message_flags send_flags_ = 0;
  bool heard_ = false;
  bool full_ = false;
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/stream.ipp>
#endif
