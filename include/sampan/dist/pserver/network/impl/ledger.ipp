// The bodies of dist/pserver/network/ledger.hpp.
#pragma once

#include <sampan/dist/pserver/network/ledger.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY Frame frame_of(FrameType type, Message message) {
  const bool has_payload = message.payload.defined();
  const auto bytes = static_cast<std::uint32_t>(has_payload ? message.payload.bytes() : 0);
  return {{type, has_payload, message.kind, bytes, 0, 0, message.words}, std::move(message.payload)};
}

SAMPAN_BODY void Ledger::add(Frame frame) {
  frame.header.sequence = acknowledged_ + kept_.size() + 1;
  kept_.push_back(std::move(frame));
}

SAMPAN_BODY const Frame& Ledger::next_unsent() {
  most_sent_ = std::max(most_sent_, sent_ + 1);
  return kept_[sent_++ - acknowledged_];
}

SAMPAN_BODY bool Ledger::acknowledge(std::uint64_t count) {
  if (count > sent_) garbled(text("it acknowledges ", count, " frames, but has been sent ", sent_));
  const bool is_news = count > acknowledged_;
  for (; acknowledged_ < count && !kept_.empty(); ++acknowledged_) kept_.pop_front();
  return is_news;
}

SAMPAN_BODY bool Ledger::resume_at(std::uint64_t count) {
  sent_ = count;
  return acknowledge(count);
}

SAMPAN_BODY void Ledger::abandon() {
  kept_.clear();
  sent_ = acknowledged_ = most_sent_;
}

SAMPAN_BODY void Ledger::check_order(const FrameHeader& header) const {
  if (header.sequence != received_ + 1) garbled(text("frame ", header.sequence, " follows frame ", received_));
}

SAMPAN_BODY void Ledger::count_received(const FrameHeader& header) {
  ++received_;
  untold_bytes_ += FrameHeader::bytes + header.payload_bytes;
}

SAMPAN_BODY std::uint64_t Ledger::tell() {
  untold_bytes_ = 0;
  return received_;
}

}  // namespace sampan::detail::pserver::network
