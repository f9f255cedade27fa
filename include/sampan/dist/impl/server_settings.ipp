// The bodies of dist/server_settings.hpp.
#pragma once

#include <sampan/dist/server_settings.hpp>

namespace sampan::dist {

SAMPAN_BODY std::string Endpoint::to_string() const {
  return host.find(':') == std::string::npos ? detail::text(host, ":", port) : detail::text("[", host, "]:", port);
}

SAMPAN_BODY void ServerSettings::validate() const {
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
  if (tolerate_lost_trainers && !asynchronous)
    fail<ValueError>("tolerate_lost_trainers is only for an asynchronous job");
  if (max_staleness && (*max_staleness < 0 || !asynchronous)) {
    fail<ValueError>("max_staleness must be at least 0, and is only for an asynchronous job");
  }
}

}  // namespace sampan::dist
