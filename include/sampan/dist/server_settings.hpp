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

  std::string to_string() const {
    return host.find(':') == std::string::npos ? detail::text(host, ":", port) : detail::text("[", host, "]:", port);
  }
  bool operator==(const Endpoint&) const = default;
};

/// All but `role`, `rank` and `log` must be the same in every process of a job.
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

  /// Throws a ValueError that names the setting.
  void validate() const {
    using detail::fail;
    constexpr Index most = 4096;
    if (trainers < 1 || trainers > most) fail<ValueError>("a job needs 1 to ", most, " trainers, but has ", trainers);
    if (servers.empty() || std::ssize(servers) > most) {
      fail<ValueError>("a job needs 1 to ", most, " servers, but has ", servers.size());
    }
    const Index ranks = role == Role::server ? std::ssize(servers) : trainers;
    if (rank < 0 || rank >= ranks) {
      fail<ValueError>("a ", role == Role::server ? "server" : "trainer", "'s rank must be from 0 to ", ranks - 1,
                       ", but it is ", rank);
    }
    for (std::size_t i = 0; i < servers.size(); ++i) {
      if (servers[i].host.empty() || servers[i].port == 0) fail<ValueError>("server ", i, " needs a host and a port");
      for (std::size_t j = 0; j < i; ++j) {
        if (servers[i] == servers[j]) fail<ValueError>("servers ", j, " and ", i, " are both at ", servers[i]);
      }
    }
    if (deadline.count() < 1) fail<ValueError>("the deadline must be positive, but it is ", deadline.count(), " ms");
    if (max_staleness && (*max_staleness < 0 || !asynchronous)) {
      fail<ValueError>("max_staleness must be at least 0, and is only for an asynchronous job");
    }
  }
};

}  // namespace sampan::dist
