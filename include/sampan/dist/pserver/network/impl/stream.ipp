// The bodies of dist/pserver/network/stream.hpp.
#pragma once

#include <sampan/dist/pserver/network/stream.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY std::optional<std::byte> Stream::peek() {
  std::byte first{};
  if (receive(&first, 1, Socket::message_peek) == 1) return first;
  check_socket();
  return std::nullopt;
}

SAMPAN_BODY bool Stream::shake_hands() {
  if (!tls_ || SSL_is_init_finished(tls_.get()) == 1) return true;
  const int result = SSL_do_handshake(tls_.get());
  if (result == 1 && SSL_session_reused(tls_.get()) == 1) return true;
  if (result == 1) throw Broken(Broken::Cause::handshake, "the job's key was not used");
  if (is_waiting(result)) return false;
  const std::string reason = take_tls_error();
  const bool is_greeting = first_byte_ == Greeting::magic[0];
  throw Broken(is_greeting ? Broken::Cause::not_tls : Broken::Cause::handshake, reason);
}

SAMPAN_BODY std::size_t Stream::read(std::span<std::byte> room) {
  if (!tls_) return read_raw(room);
  std::size_t count = 0;
  const int result = SSL_read_ex(tls_.get(), room.data(), room.size(), &count);
  if (result != 1 && !is_waiting(result)) garbled("TLS failed: " + take_tls_error());
  return count;
}

SAMPAN_BODY std::size_t Stream::read_raw(std::span<std::byte> room) {
  const std::size_t count = pull(room.data(), room.size());
  check_socket();
  return count;
}

SAMPAN_BODY std::size_t Stream::write(std::span<const std::byte> head, std::span<const std::byte> tail) {
  if (!tls_) return transmit({asio::buffer(head.data(), head.size()), asio::buffer(tail.data(), tail.size())});
  const std::span<const std::byte> bytes = head.empty() ? tail : head;
  std::size_t count = 0;
  // Each call sends one record. The system gathers them into large segments if it knows that more follow.
  send_flags_ = bytes.size() > SSL3_RT_MAX_PLAIN_LENGTH ? MSG_MORE : 0;
  const int result = SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &count);
  if (result != 1 && SSL_want_write(tls_.get()) == 0) garbled("TLS failed: " + take_tls_error());
  return count;
}

SAMPAN_BODY void Stream::close() {
  ErrorCode ignored;
  socket_.close(ignored);
  tls_.reset();
}

SAMPAN_BODY std::size_t Stream::receive(void* bytes, std::size_t count, Socket::message_flags flags) noexcept {
  ErrorCode error;
  const std::size_t moved = socket_.receive(asio::buffer(bytes, count), flags, error);
  if (error && error != asio::error::would_block) read_error_ = error;
  if (moved > 0 && !first_byte_) first_byte_ = *static_cast<const char*>(bytes);
  heard_ |= moved > 0;
  return moved;
}

// Asio sends with MSG_NOSIGNAL.
SAMPAN_BODY std::size_t Stream::transmit(const std::array<asio::const_buffer, 2>& buffers) noexcept {
  ErrorCode error;
  const std::size_t moved = socket_.send(buffers, send_flags_, error);
  full_ = error == asio::error::would_block;
  return moved;
}

SAMPAN_BODY std::size_t Stream::push(const void* bytes, std::size_t count) noexcept {
  return transmit({asio::buffer(bytes, count), asio::const_buffer()});
}

SAMPAN_BODY void Stream::check_socket() const {
  if (!read_error_) return;
  throw Broken(Broken::Cause::cut, read_error_ == asio::error::eof ? "it was closed" : read_error_.message());
}

SAMPAN_BODY bool Stream::is_waiting(int result) const {
  const int error = SSL_get_error(tls_.get(), result);
  if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) return false;
  check_socket();
  if (error == SSL_ERROR_WANT_WRITE && !full_) throw Broken(Broken::Cause::cut, "it was closed");
  return true;
}

}  // namespace sampan::detail::pserver::network
