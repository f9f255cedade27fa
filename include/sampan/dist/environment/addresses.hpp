// Hosts and ports as launchers write them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <sampan/dist/environment/variable.hpp>
#include <sampan/dist/server_settings.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sampan::detail::environment {

/// Reads `host`, `host:port`, an IPv6 address, or one in brackets with or without a port.
dist::Endpoint endpoint_in(const Variable& variable, std::string_view entry, std::uint16_t usual_port);

/// Entries between commas; empty ones are passed over. There is at least one.
std::vector<dist::Endpoint> endpoints_in(const Variable& variable, std::uint16_t usual_port);

/// The first host of a list in Slurm's shorthand: `r[1-2]n[08-11,15],login` starts with r1n08.
std::string first_node_in(const Variable& variable);

}  // namespace sampan::detail::environment

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/environment/impl/addresses.ipp>
#endif
