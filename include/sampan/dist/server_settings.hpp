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
  Index rank = 0;      ///< among the trainers, or in `servers`
  Index trainers = 1;  ///< up to 4096
  /// Each server listens on its own entry, and on nothing else.
  std::vector<Endpoint> servers{Endpoint{}};
  /// Applies each trainer's gradients as they come. Each is an update of its own for Adam's counts, the schedule and
  /// `opt.steps()`, and buffers are the last writer's.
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
  /// Lets an asynchronous job go on when it loses a trainer, without that one's share of the data, unless it is
  /// trainer 0 before `attach` has ended. It cannot come back, and its last gradient may have reached only some
  /// servers. Job::sum and dist::reduce then throw; Job::all_gather and dist::reduce_partial say who is missing.
  bool tolerate_lost_trainers = false;
  /// For a server, which asks it often and from any thread; `[] { return io::StopSignals::received() != 0; }` ties it
  /// to SIGTERM. Once it is true, a trainer that has never come is lost at once, and one without a connection after
  /// 2 s. The others find Job::is_asked_to_stop true, and the server goes on until they have finished.
  std::function<bool()> should_stop{};

  /// Throws a ValueError that names the setting.
  void validate() const;
};

}  // namespace sampan::dist

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/server_settings.ipp>
#endif
