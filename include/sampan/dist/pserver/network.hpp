// The Transport over TCP, on Boost.Asio and OpenSSL. docs/reference/protocol.md describes what it sends.
#pragma once

#include <memory>
#include <sampan/dist/pserver/transport.hpp>

namespace sampan::detail::pserver {

/// Binds now, and throws a JobError if it cannot.
std::unique_ptr<Transport> listen_for_trainers(const dist::ServerSettings& settings);

/// Returns at once, and keeps trying until the deadline. The placer is asked once for each payload that is not empty.
std::unique_ptr<Transport> connect_to_servers(const dist::ServerSettings& settings, Placer placer = {});

}  // namespace sampan::detail::pserver

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/impl/network.ipp>
#endif
