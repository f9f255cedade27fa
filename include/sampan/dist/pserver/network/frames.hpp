// The frames that follow the greetings on a connection, as bytes.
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

/// On the wire, its members follow one another in this order, little-endian and without padding: at the offsets 0, 1,
/// 2, 4, 8, 16 and 24. `kind` and `words` are 0 outside a message, as is `received` in a dismissal. A heartbeat has no
/// payload. Each direction numbers its own frames.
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

std::array<std::byte, FrameHeader::bytes> encode(const FrameHeader& header);

/// Reads FrameHeader::bytes, and throws Broken unless `encode` can have written them for a frame within the limits.
FrameHeader decode_header(const std::byte* bytes);

inline Array fresh_bytes(std::size_t count) { return {Cpu::memory(), DType::u8, Dims{static_cast<Index>(count)}}; }

/// The payload of a goodbye or a dismissal; absent for no words.
Array text_payload(std::string_view words);

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/frames.ipp>
#endif
