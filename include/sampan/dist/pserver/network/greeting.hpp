// What each side says first on a connection: who it is, and in what job.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <sampan/dist/pserver/network/frames.hpp>
#include <string>
#include <string_view>

namespace sampan::detail::pserver::network {

/// On the wire, with little-endian integers:
///
/// | Offset | Bytes | Field |
/// | --- | --- | --- |
/// | 0 | 8 | magic |
/// | 8 | 4 | version |
/// | 12 | 4 | flags: 1 from_server, 2 accepted, 4 asynchronous |
/// | 16 | 4 each | trainer, trainers, server, servers |
/// | 32 | 8 each | max_staleness, deadline_ms, identity, peer_identity, received |
///
/// A server that refuses sends one that says nothing of the job.
struct Greeting {
  static constexpr std::string_view magic = "SAMPANPS";
  /// The magic and the version, which every version of the protocol starts with.
  static constexpr std::size_t preamble_bytes = 12;
  static constexpr std::size_t bytes = 72;

  std::uint32_t version = protocol_version;
  bool from_server = false;
  bool accepted = false;  ///< by a server; otherwise a dismissal follows
  bool asynchronous = false;
  std::uint32_t trainer = 0;
  std::uint32_t trainers = 0;
  std::uint32_t server = 0;
  std::uint32_t servers = 0;
  std::int64_t max_staleness = -1;  ///< -1 for no bound
  std::int64_t deadline_ms = 0;
  std::uint64_t identity = 0;       ///< of the sending process: random, and not 0
  std::uint64_t peer_identity = 0;  ///< of the process that it has met at the other end, or 0
  std::uint64_t received = 0;       ///< how many numbered frames it has from that process

  bool operator==(const Greeting&) const = default;
};

std::array<std::byte, Greeting::bytes> encode(const Greeting& greeting);

/// Throws Broken unless the first `count` bytes can begin a greeting.
void check_magic(const std::byte* bytes, std::size_t count);

/// Reads Greeting::preamble_bytes.
std::uint32_t decode_version(const std::byte* bytes);

/// Reads Greeting::bytes of this version. Throws Broken.
Greeting decode_greeting(const std::byte* bytes);

/// Why the two cannot be in one job; empty if they can.
std::string difference(const Greeting& trainer, const Greeting& server);

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/greeting.ipp>
#endif
