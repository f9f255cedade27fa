// The ranks of a job as threads of one test, which meet on a free loopback port.
#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <exception>
#include <functional>
#include <sampan/dist/environment.hpp>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace sampan::test {

/// Holds a port without listening on it, so that no other test is given it. Rank 0 can still listen there.
class ReservedPort {
 public:
  ReservedPort() {
    const int on = 1;
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    if (::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 || ::bind(socket_, generic, size) != 0 ||
        ::getsockname(socket_, generic, &size) != 0) {
      throw std::runtime_error("there is no free loopback port");
    }
    endpoint.port = ntohs(address.sin_port);
  }
  ReservedPort(const ReservedPort&) = delete;
  ReservedPort& operator=(const ReservedPort&) = delete;
  ~ReservedPort() { ::close(socket_); }

  dist::Endpoint endpoint;

 private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

/// Gives the message of what each rank has thrown, or an empty one.
inline std::vector<std::string> run_thread_ranks(Index size, const std::function<void(const dist::Ranks&)>& body) {
  const ReservedPort port;
  std::vector<std::string> errors(static_cast<std::size_t>(size));
  std::vector<std::thread> threads;
  for (Index rank = 0; rank < size; ++rank) {
    threads.emplace_back([&, rank] {
      try {
        body({.rank = rank, .size = size, .local_rank = rank, .master = port.endpoint});
      } catch (const std::exception& error) {
        errors[static_cast<std::size_t>(rank)] = error.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

}  // namespace sampan::test
