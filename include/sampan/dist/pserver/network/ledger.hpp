// The numbering of frames between two processes, which outlasts their connections.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <sampan/dist/pserver/network/frames.hpp>
#include <utility>

namespace sampan::detail::pserver::network {

struct Frame {
  FrameHeader header;
  Array payload{};
};

inline Frame frame_of(FrameType type, Message message) {
  const bool has_payload = message.payload.defined();
  const auto bytes = static_cast<std::uint32_t>(has_payload ? message.payload.bytes() : 0);
  return {{type, has_payload, message.kind, bytes, 0, 0, message.words}, std::move(message.payload)};
}

/// Keeps each frame until the peer says that it has it, and counts those that have come.
class Ledger {
 public:
  void add(Frame frame) {
    frame.header.sequence = acknowledged_ + kept_.size() + 1;
    kept_.push_back(std::move(frame));
  }
  bool is_settled() const { return kept_.empty(); }
  bool has_unsent() const { return sent_ - acknowledged_ < kept_.size(); }
  const Frame& next_unsent() {
    most_sent_ = std::max(most_sent_, sent_ + 1);
    return kept_[sent_++ - acknowledged_];
  }

  /// Releases the first `count` frames, and returns whether that is news. Throws Broken.
  bool acknowledge(std::uint64_t count) {
    if (count > sent_) garbled(text("it acknowledges ", count, " frames, but has been sent ", sent_));
    const bool is_news = count > acknowledged_;
    for (; acknowledged_ < count && !kept_.empty(); ++acknowledged_) kept_.pop_front();
    return is_news;
  }

  /// Whether a greeting that acknowledges `count` frames is neither out of date nor false.
  bool can_resume_at(std::uint64_t count) const { return count >= acknowledged_ && count <= most_sent_; }
  /// For a new connection: all after the first `count` frames are unsent again.
  bool resume_at(std::uint64_t count) {
    sent_ = count;
    return acknowledge(count);
  }

  /// Releases every frame, for a peer that wants no more.
  void abandon() {
    kept_.clear();
    sent_ = acknowledged_ = most_sent_;
  }

  /// Throws Broken unless this numbered frame is the next.
  void check_order(const FrameHeader& header) const {
    if (header.sequence != received_ + 1) garbled(text("frame ", header.sequence, " follows frame ", received_));
  }
  void count_received(const FrameHeader& header) {
    ++received_;
    untold_bytes_ += FrameHeader::bytes + header.payload_bytes;
  }
  /// How much the peer keeps only because it has not been told that it came.
  std::size_t untold_bytes() const { return untold_bytes_; }
  /// The count of frames that have come, for a header or a greeting.
  std::uint64_t tell() {
    untold_bytes_ = 0;
    return received_;
  }

 private:
  std::deque<Frame> kept_;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t sent_ = 0;  // on the present connection
  std::uint64_t most_sent_ = 0;
  std::uint64_t received_ = 0;
  std::size_t untold_bytes_ = 0;
};

}  // namespace sampan::detail::pserver::network
