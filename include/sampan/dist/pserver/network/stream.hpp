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
  std::optional<std::byte> peek() {
    std::byte first{};
    if (receive(&first, 1, Socket::message_peek) == 1) return first;
    check_socket();
    return std::nullopt;
  }

  /// Goes on with the handshake, and returns whether it is over.
  bool shake_hands() {
    if (!tls_ || SSL_is_init_finished(tls_.get()) == 1) return true;
    const int result = SSL_do_handshake(tls_.get());
    if (result == 1 && SSL_session_reused(tls_.get()) == 1) return true;
    if (result == 1) throw Broken(Broken::Cause::handshake, "the job's key was not used");
    if (is_waiting(result)) return false;
    const std::string reason = take_tls_error();
    const bool is_greeting = first_byte_ == Greeting::magic[0];
    throw Broken(is_greeting ? Broken::Cause::not_tls : Broken::Cause::handshake, reason);
  }

  /// Returns 0 if nothing is there.
  std::size_t read(std::span<std::byte> room) {
    if (!tls_) return read_raw(room);
    std::size_t count = 0;
    const int result = SSL_read_ex(tls_.get(), room.data(), room.size(), &count);
    if (result != 1 && !is_waiting(result)) garbled("TLS failed: " + take_tls_error());
    return count;
  }

  /// Reads past TLS, for bytes that are thrown away.
  std::size_t read_raw(std::span<std::byte> room) {
    const std::size_t count = pull(room.data(), room.size());
    check_socket();
    return count;
  }

  /// Returns how much it took of the two together. What it leaves must come first in the next call.
  std::size_t write(std::span<const std::byte> head, std::span<const std::byte> tail) {
    if (!tls_) return transmit({asio::buffer(head.data(), head.size()), asio::buffer(tail.data(), tail.size())});
    const std::span<const std::byte> bytes = head.empty() ? tail : head;
    std::size_t count = 0;
    // Each call sends one record. The system gathers them into large segments if it knows that more follow.
    send_flags_ = bytes.size() > SSL3_RT_MAX_PLAIN_LENGTH ? MSG_MORE : 0;
    const int result = SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &count);
    if (result != 1 && SSL_want_write(tls_.get()) == 0) garbled("TLS failed: " + take_tls_error());
    return count;
  }

  void close() {
    ErrorCode ignored;
    socket_.close(ignored);
    tls_.reset();
  }

 private:
  std::size_t receive(void* bytes, std::size_t count, Socket::message_flags flags) noexcept {
    ErrorCode error;
    const std::size_t moved = socket_.receive(asio::buffer(bytes, count), flags, error);
    if (error && error != asio::error::would_block) read_error_ = error;
    if (moved > 0 && !first_byte_) first_byte_ = *static_cast<const char*>(bytes);
    heard_ |= moved > 0;
    return moved;
  }

  // Asio sends with MSG_NOSIGNAL.
  std::size_t transmit(const std::array<asio::const_buffer, 2>& buffers) noexcept {
    ErrorCode error;
    const std::size_t moved = socket_.send(buffers, send_flags_, error);
    full_ = error == asio::error::would_block;
    return moved;
  }

  std::size_t pull(void* bytes, std::size_t count) noexcept override { return receive(bytes, count, 0); }
  std::size_t push(const void* bytes, std::size_t count) noexcept override {
    return transmit({asio::buffer(bytes, count), asio::const_buffer()});
  }

  void check_socket() const {
    if (!read_error_) return;
    throw Broken(Broken::Cause::cut, read_error_ == asio::error::eof ? "it was closed" : read_error_.message());
  }

  /// Whether a call to OpenSSL that did not succeed only lacked bytes or room.
  bool is_waiting(int result) const {
    const int error = SSL_get_error(tls_.get(), result);
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) return false;
    check_socket();
    if (error == SSL_ERROR_WANT_WRITE && !full_) throw Broken(Broken::Cause::cut, "it was closed");
    return true;
  }

  Socket socket_;
  std::unique_ptr<SSL, FreeOpenSsl> tls_;
  ErrorCode read_error_;
  std::optional<char> first_byte_;
  Socket::message_flags send_flags_ = 0;
  bool heard_ = false;
  bool full_ = false;
};

}  // namespace sampan::detail::pserver::network
