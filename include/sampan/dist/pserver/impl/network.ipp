// The bodies of dist/pserver/network.hpp.
#pragma once

#include <sampan/dist/pserver/network.hpp>
#include <sampan/dist/pserver/network/dialer.hpp>
#include <sampan/dist/pserver/network/listener.hpp>
#include <system_error>
#include <utility>

namespace sampan::detail::pserver {

/// Throws a ValueError for settings that are not valid, or that would send plaintext beyond loopback unasked.
inline std::unique_ptr<Transport> open_transport(dist::ServerSettings settings, dist::Role role, Placer placer) {
  settings.role = role;
  settings.validate();
  const auto refuse = [](const char* reason) { return JobError(text("the network cannot be set up: ", reason)); };
  try {
    if (role == dist::Role::server) return std::make_unique<network::Listener>(settings);
    return std::make_unique<network::Dialer>(settings, std::move(placer));
  } catch (const boost::system::system_error& error) {
    throw refuse(error.what());
  } catch (const std::system_error& error) {
    throw refuse(error.what());
  }
}

SAMPAN_BODY std::unique_ptr<Transport> listen_for_trainers(const dist::ServerSettings& settings) {
  return open_transport(settings, dist::Role::server, {});
}

SAMPAN_BODY std::unique_ptr<Transport> connect_to_servers(const dist::ServerSettings& settings, Placer placer) {
  return open_transport(settings, dist::Role::trainer, std::move(placer));
}

}  // namespace sampan::detail::pserver
