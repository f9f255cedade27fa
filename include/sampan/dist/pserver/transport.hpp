// What servers and trainers need of the network: messages that arrive once and in order, or word that a peer is lost.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <sampan/core/array.hpp>
#include <sampan/dist/job_error.hpp>
#include <sampan/dist/server_settings.hpp>
#include <string>
#include <string_view>

namespace sampan::detail::pserver {

/// Covers the frames and the messages in them.
inline constexpr std::uint32_t protocol_version = 2;
inline constexpr std::size_t most_payload_bytes = std::size_t{1} << 30;

struct Message {
  std::uint16_t kind = 0;
  std::array<std::int64_t, 3> words{};
  /// Absent, or contiguous and on the host. It is sent without a copy, and must keep its values until the peer has it.
  /// It arrives as bytes, unless a Placer takes it.
  Array payload{};
};

/// Where a payload of `bytes` is to be read to; absent for a fresh array. It runs on the transport's thread.
using Placer = std::function<Array(Index peer, const Message& without_payload, std::size_t bytes)>;

struct Event {
  enum class Kind : std::uint8_t {
    message,
    left,  ///< it closed without a failure, after all its messages
    lost   ///< it failed, refused this process, was silent for the deadline or never came
  };

  Kind kind;
  Index peer;  ///< a trainer's rank on a server, and the reverse
  Message message{};
  std::string reason{};  ///< for `lost`: a sentence that names the peer
};

/// Each peer ends with one `left` or `lost`. Messages for one that has ended are dropped.
class SAMPAN_VISIBLE Transport {
 public:
  virtual ~Transport() = default;

  /// Does not wait, even for the peer to come. Throws a ValueError for a payload above the limit.
  virtual void send(Index peer, Message message) = 0;
  /// The deadline bounds the wait for a peer that is not alive. Throws a JobError if every peer has ended.
  virtual Event next() = 0;
  /// For a server: sends a trainer away with the reason, and drops all that is left of it. Its rank is free for another
  /// process, for which the deadline starts again.
  virtual void refuse(Index peer, std::string_view reason) = 0;
  /// Delivers what has been sent, as far as the deadline allows, and ends. Peers see `left`, or `lost` with `failure`
  /// if there is one. A transport that is destroyed without this call has failed.
  virtual void close(std::string_view failure) noexcept = 0;
};

}  // namespace sampan::detail::pserver
