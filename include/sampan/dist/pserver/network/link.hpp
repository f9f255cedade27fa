// What a process knows of one peer.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <sampan/dist/pserver/network/connection.hpp>
#include <sampan/dist/pserver/network/io_thread.hpp>
#include <sampan/dist/pserver/network/ledger.hpp>
#include <string>

namespace sampan::detail::pserver::network {

/// Times are those of the WakingClock.
struct Link {
  enum class State : std::uint8_t {
    live,
    parting,  ///< a server that has said goodbye, and may not yet know that this trainer has heard it
    ended
  };

  Index rank = 0;
  std::string name{};
  Duration heard{};  ///< or when the wait for it began
  State state = State::live;
  std::uint64_t identity = 0;  ///< 0 until it has come

  std::shared_ptr<Connection> connection{};
  bool joined = false;       ///< whether the greetings on `connection` have been accepted
  std::string last_fault{};  ///< why there is no connection

  Ledger ledger{};
  /// Room for the payload that is coming. It outlasts a cut, so that the Placer is asked once for each message.
  Array room{};
  /// The first cut since a frame last got through, if one was waiting.
  std::optional<Duration> stuck_since{};

  Duration spoke{};
  Duration heartbeat_period{};
  bool owes_heartbeat = false;

  void hang_up() {
    if (connection) connection->close();
    connection.reset();
    joined = false;
  }
};

}  // namespace sampan::detail::pserver::network
