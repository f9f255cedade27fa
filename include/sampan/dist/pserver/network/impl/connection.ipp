// The bodies of dist/pserver/network/connection.hpp.
#pragma once

#include <sampan/dist/pserver/network/connection.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY void Connection::start(bool was_accepted) {
  state_ = was_accepted ? State::awaiting_first_byte : State::shaking_hands;
  serve();
}

SAMPAN_BODY void Connection::stage(const Frame& frame, std::uint64_t received) {
  FrameHeader header = frame.header;
  header.received = received;
  stage(encode(header));
  const std::span<const std::byte> payload(frame.payload.data<std::byte>(), header.payload_bytes);
  if (payload.size() < large_bytes) return stage(payload);
  large_ = frame.payload;
  large_left_ = payload;
}

SAMPAN_BODY void Connection::dismiss(std::string_view reason) {
  dismissed_ = true;
  if (!large_left_.empty()) return close();
  stage(frame_of(FrameType::dismissal, {.payload = text_payload(reason)}), 0);
  reader_ = {};
  state_ = State::draining;
  flush();
}

SAMPAN_BODY void Connection::close() {
  state_ = State::closed;
  stream_.close();
  reader_ = {};
  large_ = {};
  large_left_ = {};
}

SAMPAN_BODY void Connection::take_turn(bool with_reading) {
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

SAMPAN_BODY void Connection::open_up() {
  if (state_ == State::awaiting_first_byte) {
    const std::optional<std::byte> first = stream_.peek();
    if (!first) return;
    state_ = State::shaking_hands;
    owner_.on_first_byte(*this, *first);
  }
  if (state_ == State::shaking_hands && stream_.shake_hands()) state_ = State::talking;
}

SAMPAN_BODY bool Connection::read() {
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

SAMPAN_BODY void Connection::consume(std::span<const std::byte> bytes) {
  while (!bytes.empty() && state_ == State::talking) {
    const std::span<std::byte> wanted = reader_.wanted();
    const std::size_t count = std::min(wanted.size(), bytes.size());
    std::memcpy(wanted.data(), bytes.data(), count);
    bytes = bytes.subspan(count);
    advance(count);
  }
}

// The owner gets copies, since closing resets the reader.
SAMPAN_BODY void Connection::advance(std::size_t count) {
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

SAMPAN_BODY bool Connection::write() {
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

SAMPAN_BODY bool Connection::restage() {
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

SAMPAN_BODY void Connection::wait(bool has_more) {
  if (has_more && !posted_) {
    asio::post(stream_.socket().get_executor(), std::function<void()>([next = resumption(posted_)] { next({}); }));
  }
  if (!awaits_bytes_ && !has_more) stream_.socket().async_wait(Socket::wait_read, resumption(awaits_bytes_));
  if (!awaits_room_ && stream_.is_full()) stream_.socket().async_wait(Socket::wait_write, resumption(awaits_room_));
}

SAMPAN_BODY Handler Connection::resumption(bool& pending) {
  pending = true;
  return [self = shared_from_this(), &pending](const ErrorCode& /*error*/) {
    pending = false;
    self->serve();
  };
}

}  // namespace sampan::detail::pserver::network
