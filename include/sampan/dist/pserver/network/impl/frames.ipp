// The bodies of dist/pserver/network/frames.hpp.
#pragma once

#include <sampan/dist/pserver/network/frames.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY std::array<std::byte, FrameHeader::bytes> encode(const FrameHeader& header) {
  std::array<std::byte, FrameHeader::bytes> bytes{};
  Packer out{bytes.data()};
  out.put(header.type);
  out.put(static_cast<std::uint8_t>(header.has_payload));
  out.put(header.kind);
  out.put(header.payload_bytes);
  out.put(header.sequence);
  out.put(header.received);
  for (const std::int64_t word : header.words) out.put(word);
  return bytes;
}

SAMPAN_BODY FrameHeader decode_header(const std::byte* bytes) {
  Unpacker in{bytes};
  const auto type = in.take<std::uint8_t>();
  const auto flags = in.take<std::uint8_t>();
  if (type < 1 || type > 4 || flags > 1) garbled(text("a frame has the unknown type ", type, " or flags ", flags));
  FrameHeader header{.type = static_cast<FrameType>(type), .has_payload = flags == 1};
  header.kind = in.take<std::uint16_t>();
  header.payload_bytes = in.take<std::uint32_t>();
  header.sequence = in.take<std::uint64_t>();
  header.received = in.take<std::uint64_t>();
  for (std::int64_t& word : header.words) word = in.take<std::int64_t>();

  const bool is_message = header.type == FrameType::message;
  const std::size_t limit = !header.has_payload ? 0 : is_message ? most_payload_bytes : most_text_bytes;
  if (header.payload_bytes > limit) {
    garbled(text("a frame announces ", header.payload_bytes, " bytes, but the limit is ", limit));
  }
  const bool has_content = header.kind != 0 || header.words != decltype(header.words){};
  if (header.is_numbered() != (header.sequence != 0) || (has_content && !is_message) ||
      (header.has_payload && header.type == FrameType::heartbeat)) {
    garbled(text("a frame of type ", type, " has fields that do not belong to it"));
  }
  return header;
}

SAMPAN_BODY Array text_payload(std::string_view words) {
  if (words.empty()) return {};
  words = words.substr(0, most_text_bytes);
  return Array::from_host(Cpu::memory(), DType::u8, Dims{std::ssize(words)}, words.data());
}

}  // namespace sampan::detail::pserver::network
