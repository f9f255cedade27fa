// The bodies of dist/environment/addresses.hpp.
#pragma once

#include <sampan/dist/environment/addresses.hpp>

namespace sampan::detail::environment {

inline bool could_be_host(std::string_view host) {
  constexpr std::size_t longest = 255;
  const std::string letters = lowered(host);
  if (host.empty() || host.size() > longest) return false;
  if (host.find(':') == std::string_view::npos) {
    return letters.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == std::string::npos;
  }
  // An IPv6 address can end with the name of an interface.
  const std::string address = letters.substr(0, letters.find('%'));
  return std::ranges::count(address, ':') > 1 && address.find_first_not_of("abcdef0123456789:.") == std::string::npos &&
         letters.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_:%") == std::string::npos;
}

SAMPAN_BODY dist::Endpoint endpoint_in(const Variable& variable, std::string_view entry, std::uint16_t usual_port) {
  std::string_view host = entry;
  std::string_view rest;
  if (const std::size_t close = entry.find(']'); entry.starts_with('[') && close != std::string_view::npos) {
    host = entry.substr(1, close - 1);
    rest = entry.substr(close + 1);
  } else if (std::ranges::count(entry, ':') == 1) {
    host = entry.substr(0, entry.find(':'));
    rest = entry.substr(host.size());
  }
  std::optional<Index> port = usual_port;
  if (!rest.empty()) port = rest[0] == ':' ? number_in(without_spaces(rest.substr(1)), 1, 65535) : std::nullopt;
  host = without_spaces(host);
  if (!port || !could_be_host(host)) {
    fail<ValueError>(variable.name, " has ", in_quotes(entry), " where a host belongs, such as node1, 10.0.0.1, ",
                     "10.0.0.1:6174 or [fd00::1]:6174; a port is from 1 to 65535");
  }
  return {.host = lowered(host), .port = static_cast<std::uint16_t>(*port)};
}

SAMPAN_BODY std::vector<dist::Endpoint> endpoints_in(const Variable& variable, std::uint16_t usual_port) {
  std::vector<dist::Endpoint> endpoints;
  for (std::string_view rest = variable.value; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 1));
    if (!without_spaces(entry).empty()) endpoints.push_back(endpoint_in(variable, without_spaces(entry), usual_port));
  }
  if (endpoints.empty()) variable.refuse("a list of hosts, such as 10.0.0.1,10.0.0.2");
  return endpoints;
}

SAMPAN_BODY std::string first_node_in(const Variable& variable) {
  std::string node;
  std::string_view rest = variable.value;
  while (!rest.empty() && rest[0] != ',') {
    if (rest[0] != '[') {
      node += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    const std::size_t close = rest.find(']');
    const std::size_t past_digits = rest.find_first_not_of("0123456789", 1);
    if (close == std::string_view::npos || past_digits == 1 || rest.find_first_not_of("0123456789,-", 1) != close) {
      node.clear();
      break;
    }
    node += rest.substr(1, past_digits - 1);
    rest.remove_prefix(close + 1);
  }
  if (!could_be_host(node)) variable.refuse("a list of nodes, such as node[01-04,07],other");
  return lowered(node);
}

}  // namespace sampan::detail::environment
