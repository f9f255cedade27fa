// The bodies of dist/pserver/network/sockets.hpp.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <sampan/dist/pserver/network/sockets.hpp>
#include <utility>

namespace sampan::detail::pserver::network {

SAMPAN_BODY ErrorCode adopt(asio::basic_socket<Tcp, Executor>& socket, const Tcp& protocol, int descriptor) {
  if (descriptor < 0) return last_error();
  if (descriptor <= STDERR_FILENO) {
    // A standard stream is closed, and what the program prints must not go to a peer.
    const int moved = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const ErrorCode failure = moved < 0 ? last_error() : ErrorCode();
    ::close(std::exchange(descriptor, moved));
    if (failure) return failure;
  }
  ErrorCode error;
  socket.assign(protocol, descriptor, error);
  if (error) ::close(descriptor);
  if (!error) socket.non_blocking(true, error);
  if (!error) socket.set_option(Tcp::no_delay(true), error);
  return error;
}

SAMPAN_BODY std::string name_of_address(const Tcp::endpoint& address) {
  return dist::Endpoint{address.address().to_string(), address.port()}.to_string();
}

SAMPAN_BODY std::vector<Tcp::endpoint> literal_address(const dist::Endpoint& server) {
  ErrorCode error;
  const asio::ip::address address = asio::ip::make_address(server.host, error);
  if (error) return {};
  return {Tcp::endpoint(address, server.port)};
}

inline std::vector<Tcp::endpoint> resolve(asio::io_context& io, const dist::Endpoint& server) {
  if (auto addresses = literal_address(server); !addresses.empty()) return addresses;
  ErrorCode error;
  const auto results = Resolver(io).resolve(server.host, text(server.port), Resolver::numeric_service, error);
  if (error || results.empty()) {
    fail<JobError>("the server's host ", in_quotes(server.host), " has no address: ", error.message());
  }
  return {results.begin(), results.end()};
}

inline bool is_loopback(const asio::ip::address& address) {
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    return asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback();
  }
  return address.is_loopback();
}

inline bool may_leave_loopback(const dist::ServerSettings& settings) {
  return !settings.token.empty() || settings.allow_plaintext;
}

SAMPAN_BODY std::vector<Tcp::endpoint> addresses_in(const Resolver::results_type& results,
                                                    const dist::ServerSettings& settings) {
  std::vector<Tcp::endpoint> addresses;
  for (const auto& result : results) {
    if (may_leave_loopback(settings) || is_loopback(result.endpoint().address()))
      addresses.push_back(result.endpoint());
  }
  return addresses;
}

SAMPAN_BODY std::vector<std::vector<Tcp::endpoint>> permitted_addresses(asio::io_context& io,
                                                                        const dist::ServerSettings& settings) {
  const bool may_leave = may_leave_loopback(settings);
  std::vector<std::vector<Tcp::endpoint>> all;
  for (const dist::Endpoint& server : settings.servers) {
    all.push_back(may_leave ? literal_address(server) : resolve(io, server));
    for (const Tcp::endpoint& address : all.back()) {
      if (may_leave || is_loopback(address.address())) continue;
      fail<ValueError>("server ", all.size() - 1, " (", printable(server.to_string()), ") is at ",
                       address.address().to_string(),
                       ", which is not loopback, and the job has no token. Give every process the same secret in "
                       "its settings' token or SAMPAN_JOB_TOKEN, which turns on TLS; or, on a network that you "
                       "trust, set allow_plaintext or SAMPAN_ALLOW_PLAINTEXT=1");
    }
  }
  return all;
}

}  // namespace sampan::detail::pserver::network
