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
  void start(bool was_accepted) {
    state_ = was_accepted ? State::awaiting_first_byte : State::shaking_hands;
    serve();
  }

  void stage(const Greeting& greeting) { stage(encode(greeting)); }
  /// Small payloads are copied, so that many frames go in one write. A large one is written from where it is.
  void stage(const Frame& frame, std::uint64_t received) {
    FrameHeader header = frame.header;
    header.received = received;
    stage(encode(header));
    const std::span<const std::byte> payload(frame.payload.data<std::byte>(), header.payload_bytes);
    if (payload.size() < large_bytes) return stage(payload);
    large_ = frame.payload;
    large_left_ = payload;
  }
  bool has_room() const { return large_left_.empty() && staged_.size() < batch_bytes; }

  /// Reads and writes what it can without waiting.
  void serve() { take_turn(true); }
  void flush() { take_turn(false); }

  /// Writes the reason, then throws away what comes until the peer hangs up: to close with bytes unread would reset
  /// the connection, and could take the reason with it. In the middle of a large payload, it can only close.
  void dismiss(std::string_view reason) {
    dismissed_ = true;
    if (!large_left_.empty()) return close();
    stage(frame_of(FrameType::dismissal, {.payload = text_payload(reason)}), 0);
    reader_ = {};
    state_ = State::draining;
    flush();
  }

  void close() {
    state_ = State::closed;
    stream_.close();
    reader_ = {};
    large_ = {};
    large_left_ = {};
  }

 private:
  enum class State : std::uint8_t { connecting, awaiting_first_byte, shaking_hands, talking, draining, closed };

  static constexpr std::size_t large_bytes = std::size_t{16} << 10;
  static constexpr std::size_t batch_bytes = std::size_t{64} << 10;
  /// After so much in one direction, the other direction, the other connections and the heartbeats have their turn.
  static constexpr std::size_t turn_bytes = std::size_t{1} << 20;

  void stage(std::span<const std::byte> bytes) { staged_.insert(staged_.end(), bytes.begin(), bytes.end()); }
  bool is_flowing() const { return state_ == State::talking || state_ == State::draining; }

  void take_turn(bool with_reading) {
    // The owner's calls come in the middle of a turn, which ends by writing anyway.
    if (in_turn_ || state_ == State::connecting || state_ == State::closed) return;
    const std::shared_ptr<Connection> alive = shared_from_this();
    in_turn_ = true;
    try {
      if (with_reading) open_up();
      const bool more_to_read = with_reading && read();
      const bool more_to_write = write();
      if (is_open()) wait(more_to_read || more_to_write);
    } catch (const Broken& fault) {
      close();
      owner_.on_broken(*this, fault);
    }
    in_turn_ = false;
  }

  void open_up() {
    if (state_ == State::awaiting_first_byte) {
      const std::optional<std::byte> first = stream_.peek();
      if (!first) return;
      state_ = State::shaking_hands;
      owner_.on_first_byte(*this, *first);
    }
    if (state_ == State::shaking_hands && stream_.shake_hands()) state_ = State::talking;
  }

  /// Returns whether it stopped before the socket was empty.
  bool read() {
    std::array<std::byte, large_bytes> buffer;  // NOLINT(*-member-init)
    for (std::size_t total = 0; total < turn_bytes;) {
      if (!is_flowing()) return false;
      std::size_t count = 0;
      if (state_ == State::draining) {
        count = stream_.read_raw(buffer);
      } else if (const std::span<std::byte> wanted = reader_.wanted(); wanted.size() >= buffer.size()) {
        count = stream_.read(wanted);
        advance(count);
      } else {
        count = stream_.read(buffer);
        consume({buffer.data(), count});
      }
      // TLS can take bytes from the socket and give none, or the reverse.
      if (stream_.take_sign_of_life() || count > 0) owner_.on_sign_of_life(*this);
      if (count == 0) return false;
      total += count;
    }
    return true;
  }

  void consume(std::span<const std::byte> bytes) {
    while (!bytes.empty() && state_ == State::talking) {
      const std::span<std::byte> wanted = reader_.wanted();
      const std::size_t count = std::min(wanted.size(), bytes.size());
      std::memcpy(wanted.data(), bytes.data(), count);
      bytes = bytes.subspan(count);
      advance(count);
    }
  }

  // The owner gets copies, since closing resets the reader.
  void advance(std::size_t count) {
    const FrameReader::Step step = reader_.advance(count);
    if (step == FrameReader::Step::greeting) {
      owner_.on_greeting(*this, Greeting(reader_.greeting()));
    } else if (step == FrameReader::Step::header) {
      Array room = owner_.on_header(*this, FrameHeader(reader_.header()));
      if (state_ == State::talking) reader_.place(std::move(room));
    } else if (step == FrameReader::Step::frame) {
      owner_.on_frame(*this, FrameHeader(reader_.header()), reader_.take_payload());
    }
  }

  /// Returns whether it stopped before the socket was full.
  bool write() {
    for (std::size_t total = 0; total < turn_bytes;) {
      if (!is_flowing()) return false;
      if (written_ == staged_.size() && large_left_.empty() && !restage()) return false;
      const std::span<const std::byte> head = std::span(staged_).subspan(written_);
      const std::size_t count = stream_.write(head, large_left_);
      if (count == 0) return false;
      const std::size_t of_head = std::min(count, head.size());
      written_ += of_head;
      large_left_ = large_left_.subspan(count - of_head);
      if (large_left_.empty()) large_ = {};
      total += count;
    }
    return true;
  }

  /// Returns whether there is more to write.
  bool restage() {
    staged_.clear();
    written_ = 0;
    if (state_ == State::talking) {
      owner_.on_room(*this);
    } else {
      ErrorCode ignored;
      stream_.socket().shutdown(Socket::shutdown_send, ignored);
    }
    return !staged_.empty();
  }

  void wait(bool has_more) {
    if (has_more && !posted_) {
      asio::post(stream_.socket().get_executor(), std::function<void()>([next = resumption(posted_)] { next({}); }));
    }
    if (!awaits_bytes_ && !has_more) stream_.socket().async_wait(Socket::wait_read, resumption(awaits_bytes_));
    if (!awaits_room_ && stream_.is_full()) stream_.socket().async_wait(Socket::wait_write, resumption(awaits_room_));
  }

  /// A handler that serves the connection. `pending` is set until it runs.
  Handler resumption(bool& pending) {
    pending = true;
    return [self = shared_from_this(), &pending](const ErrorCode& /*error*/) {
      pending = false;
      self->serve();
    };
  }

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
