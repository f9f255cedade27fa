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

Frame frame_of(FrameType type, Message message);

/// Keeps each frame until the peer says that it has it, and counts those that have come.
class Ledger {
 public:
  void add(Frame frame);
  bool is_settled() const { return kept_.empty(); }
  bool has_unsent() const { return sent_ - acknowledged_ < kept_.size(); }
  const Frame& next_unsent();

  /// Releases the first `count` frames, and returns whether that is news. Throws Broken.
  bool acknowledge(std::uint64_t count);

  /// Whether a greeting that acknowledges `count` frames is neither out of date nor false.
  bool can_resume_at(std::uint64_t count) const { return count >= acknowledged_ && count <= most_sent_; }
  /// For a new connection: all after the first `count` frames are unsent again.
  bool resume_at(std::uint64_t count);

  /// Releases every frame, for a peer that wants no more.
  void abandon();

  /// Throws Broken unless this numbered frame is the next.
  void check_order(const FrameHeader& header) const;
  void count_received(const FrameHeader& header);
  /// How much the peer keeps only because it has not been told that it came.
  std::size_t untold_bytes() const { return untold_bytes_; }
  /// The count of frames that have come, for a header or a greeting.
  std::uint64_t tell();

 private:
  std::deque<Frame> kept_;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t sent_ = 0;  // on the present connection
  std::uint64_t most_sent_ = 0;
  std::uint64_t received_ = 0;
  std::size_t untold_bytes_ = 0;
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/ledger.ipp>
#endif
