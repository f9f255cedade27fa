// Who is who in a job with parameter servers.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <sampan/core/dims.hpp>
#include <sampan/core/error.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::dist {

/// What a process does in a job with parameter servers.
enum class Role : std::uint8_t { trainer, server };

/// Where a server listens.
struct Endpoint {
  std::string host = "127.0.0.1";  ///< a name, or an IPv4 or IPv6 address
  std::uint16_t port = 6174;

  std::string to_string() const;
  bool operator==(const Endpoint&) const = default;
};

/// All but `role`, `rank`, `log` and `should_stop` must be the same in every process of a job.
struct ServerSettings {
  Role role = Role::trainer;
  Index rank = 0;  ///< among the trainers, or in `servers`
  Index trainers = 1;
  /// Each server listens on its own entry, and on nothing else.
  std::vector<Endpoint> servers{Endpoint{}};
  /// Applies each trainer's gradients as they come.
  bool asynchronous = false;
  /// How many steps an asynchronous trainer can be ahead of the slowest.
  std::optional<Index> max_staleness = std::nullopt;
  /// How long a peer can be silent, or take to come. Heartbeats go on while it computes or saves.
  std::chrono::milliseconds deadline{180000};
  /// A secret that keys TLS. A job that leaves loopback needs one, or `allow_plaintext`.
  std::string token{};
  bool allow_plaintext = false;
  /// Is given a line for each dropped connection and each lost trainer, from any thread.
  std::function<void(std::string_view)> log{};
  /// Lets an asynchronous job go on when it loses a trainer, without that one's share of the data.
  bool tolerate_lost_trainers = false;
  /// For a server, which asks it often and from any thread. Once it is true, the server waits for no trainer that is
  /// not connected, and the others find Job::is_asked_to_stop true.
  std::function<bool()> should_stop{};

  /// Throws a ValueError that names the setting.
  void validate() const;
};

}  // namespace sampan::dist

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/server_settings.ipp>
#endif
