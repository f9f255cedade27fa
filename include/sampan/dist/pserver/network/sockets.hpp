// Asio's types as the transport uses them, and which addresses a job may use.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <cerrno>
#include <functional>
#include <sampan/dist/job_error.hpp>
#include <sampan/dist/server_settings.hpp>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <vector>

namespace sampan::detail::pserver::network {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using ErrorCode = boost::system::error_code;
// One executor and one type of handler keep Asio's instantiations few.
using Executor = asio::io_context::executor_type;
using Handler = std::function<void(const ErrorCode&)>;
using Socket = asio::basic_stream_socket<Tcp, Executor>;
using Resolver = asio::ip::basic_resolver<Tcp, Executor>;

inline ErrorCode last_error() { return {errno, boost::system::system_category()}; }

/// Asio's own `open` and `accept` make descriptors that a child process would inherit.
inline constexpr int descriptor_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

/// Gives `socket` a descriptor that a system call has just returned.
ErrorCode adopt(asio::basic_socket<Tcp, Executor>& socket, const Tcp& protocol, int descriptor);

std::string name_of_address(const Tcp::endpoint& address);

/// Empty if the host is a name.
std::vector<Tcp::endpoint> literal_address(const dist::Endpoint& server);

/// Those of the results that the job may use.
std::vector<Tcp::endpoint> addresses_in(const Resolver::results_type& results, const dist::ServerSettings& settings);

/// The addresses of each server. A job that may leave loopback does not wait for names, whose lists stay empty. For
/// any other, this throws a ValueError unless all are loopback.
std::vector<std::vector<Tcp::endpoint>> permitted_addresses(asio::io_context& io, const dist::ServerSettings& settings);

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/sockets.ipp>
#endif
