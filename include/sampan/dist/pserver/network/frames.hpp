// The frames that follow the greetings on a connection, as bytes. docs/protocol.md gives the layout.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <sampan/dist/pserver/transport.hpp>
#include <string>
#include <string_view>

namespace sampan::detail::pserver::network {

/// Ends a connection, and never reaches a caller of the transport.
struct SAMPAN_VISIBLE Broken : Error {
  enum class Cause : std::uint8_t {
    cut,
    nobody_listens,
    garbled,
    handshake,  ///< of TLS
    not_tls     ///< the peer answered TLS with a greeting in plaintext
  };

  Broken(Cause why, const std::string& words) : Error(words), cause(why) {}

  Cause cause;
};

[[noreturn]] inline void garbled(const std::string& words) { throw Broken(Broken::Cause::garbled, words); }

/// Writes little-endian integers one after another.
struct Packer {
  template <class T>
  void put(T value) {
    const auto bits = static_cast<std::uint64_t>(value);
    for (std::size_t i = 0; i < sizeof(T); ++i) *at++ = static_cast<std::byte>(bits >> (8 * i));
  }

  std::byte* at;
};

struct Unpacker {
  template <class T>
  T take() {
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < sizeof(T); ++i) bits |= static_cast<std::uint64_t>(*at++) << (8 * i);
    return static_cast<T>(bits);
  }

  const std::byte* at;
};

/// The limit of the reason in a goodbye or a dismissal.
inline constexpr std::size_t most_text_bytes = 4096;

enum class FrameType : std::uint8_t {
  message = 1,
  heartbeat,  ///< also the bare acknowledgement
  goodbye,    ///< the last numbered frame; its payload is the failure, if there was one
  dismissal   ///< a server's last word on a connection; its payload is the reason
};

struct FrameHeader {
  static constexpr std::size_t bytes = 48;

  FrameType type = FrameType::heartbeat;
  bool has_payload = false;  ///< tells an empty payload from none
  std::uint16_t kind = 0;
  std::uint32_t payload_bytes = 0;
  std::uint64_t sequence = 0;  ///< from 1 if the frame is numbered, else 0
  std::uint64_t received = 0;  ///< how many numbered frames the sender has whole
  std::array<std::int64_t, 3> words{};

  bool is_numbered() const { return type == FrameType::message || type == FrameType::goodbye; }
  bool operator==(const FrameHeader&) const = default;
};

inline std::array<std::byte, FrameHeader::bytes> encode(const FrameHeader& header) {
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

/// Reads FrameHeader::bytes, and throws Broken unless `encode` can have written them for a frame within the limits.
inline FrameHeader decode_header(const std::byte* bytes) {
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

inline Array fresh_bytes(std::size_t count) { return {Cpu::memory(), DType::u8, Dims{static_cast<Index>(count)}}; }

/// The payload of a goodbye or a dismissal; absent for no words.
inline Array text_payload(std::string_view words) {
  if (words.empty()) return {};
  words = words.substr(0, most_text_bytes);
  return Array::from_host(Cpu::memory(), DType::u8, Dims{std::ssize(words)}, words.data());
}

}  // namespace sampan::detail::pserver::network
