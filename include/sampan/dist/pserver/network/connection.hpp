// One TCP connection: reads frames for its owner, and writes those that its owner gives it.
#pragma once

#include <algorithm>
#include <array>
#include <boost/asio/post.hpp>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <sampan/dist/pserver/network/frame_reader.hpp>
#include <sampan/dist/pserver/network/ledger.hpp>
#include <sampan/dist/pserver/network/stream.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail::pserver::network {

class Connection;

/// Each call may close or dismiss the connection, or throw Broken to have it dropped.
class ConnectionOwner {
 public:
  /// The first byte of an accepted connection, still unread.
  virtual void on_first_byte(Connection& /*connection*/, std::byte /*first*/) {}
  virtual void on_greeting(Connection& connection, const Greeting& greeting) = 0;
  /// Returns the room for the payload.
  virtual Array on_header(Connection& connection, const FrameHeader& header) = 0;
  virtual void on_frame(Connection& connection, const FrameHeader& header, Array payload) = 0;
  /// Bytes have come, and the calls for them have been made.
  virtual void on_sign_of_life(Connection& connection) = 0;
  /// All that was staged has been written.
  virtual void on_room(Connection& connection) = 0;
  /// The connection is closed already. This call must not throw Broken.
  virtual void on_broken(Connection& connection, const Broken& fault) = 0;

 protected:
  ~ConnectionOwner() = default;
};

/// It lives on the transport's thread. Once closed or dismissed, it holds no payload.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(asio::io_context& io, ConnectionOwner& owner) : owner_(owner), stream_(io) {}

  Index peer = -1;  ///< the owner's note of who is at the other end

  Stream& stream() { return stream_; }
  bool is_open() const { return state_ != State::closed; }
  bool is_dismissed() const { return dismissed_; }

  /// Call once the socket is connected.
  void start(bool was_accepted);

  void stage(const Greeting& greeting) { stage(encode(greeting)); }
  /// Small payloads are copied, so that many frames go in one write. A large one is written from where it is.
  void stage(const Frame& frame, std::uint64_t received);
  bool has_room() const { return large_left_.empty() && staged_.size() < batch_bytes; }

  /// Reads and writes what it can without waiting.
  void serve() { take_turn(true); }
  void flush() { take_turn(false); }

  /// Writes the reason, then throws away what comes until the peer hangs up: to close with bytes unread would reset
  /// the connection, and could take the reason with it. In the middle of a large payload, it can only close.
  void dismiss(std::string_view reason);

  void close();

 private:
  enum class State : std::uint8_t { connecting, awaiting_first_byte, shaking_hands, talking, draining, closed };

  static constexpr std::size_t large_bytes = std::size_t{16} << 10;
  static constexpr std::size_t batch_bytes = std::size_t{64} << 10;
  /// After so much in one direction, the other direction, the other connections and the heartbeats have their turn.
  static constexpr std::size_t turn_bytes = std::size_t{1} << 20;

  void stage(std::span<const std::byte> bytes) { staged_.insert(staged_.end(), bytes.begin(), bytes.end()); }
  bool is_flowing() const { return state_ == State::talking || state_ == State::draining; }

  void take_turn(bool with_reading);
  void open_up();

  /// Returns whether it stopped before the socket was empty.
  bool read();

  void consume(std::span<const std::byte> bytes);
  void advance(std::size_t count);

  /// Returns whether it stopped before the socket was full.
  bool write();

  /// Returns whether there is more to write.
  bool restage();

  void wait(bool has_more);

  /// A handler that serves the connection. `pending` is set until it runs.
  Handler resumption(bool& pending);

  ConnectionOwner& owner_;
  Stream stream_;
  FrameReader reader_;
  State state_ = State::connecting;
  std::vector<std::byte> staged_;
  std::size_t written_ = 0;  // of staged_
  Array large_;              // follows staged_
  std::span<const std::byte> large_left_;
  bool dismissed_ = false;
  bool in_turn_ = false;
  bool posted_ = false;
  bool awaits_bytes_ = false;
  bool awaits_room_ = false;
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/connection.ipp>
#endif
