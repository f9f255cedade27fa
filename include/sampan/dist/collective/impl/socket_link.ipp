// The bodies of dist/collective/socket_link.hpp.
#pragma once

#include <sampan/dist/collective/socket_link.hpp>

namespace sampan::detail {

SAMPAN_BODY SocketLink& SocketLink::operator=(SocketLink&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(has_ended_, other.has_ended_);
  std::swap(sent_, other.sent_);
  incoming_.swap(other.incoming_);
  outgoing_.swap(other.outgoing_);
  return *this;
}

SAMPAN_BODY SocketLink::~SocketLink() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

SAMPAN_BODY SocketLink SocketLink::listen(const dist::Endpoint& endpoint) {
  int error = 0;
  const Addresses addresses = resolve(endpoint);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    SocketLink link(::socket(address->ai_family, SOCK_STREAM | flags, 0));
    link.switch_on(SOL_SOCKET, SO_REUSEADDR);
    const int socket = link.descriptor_;
    if (::bind(socket, address->ai_addr, address->ai_addrlen) == 0 && ::listen(socket, SOMAXCONN) == 0) return link;
    error = errno;
  }
  fail<JobError>("rank 0 cannot listen on ", endpoint, ": ", std::generic_category().message(error),
                 "; MASTER_ADDR must be its own machine's, and SAMPAN_MASTER_PORT can name another port");
}

SAMPAN_BODY SocketLink SocketLink::connect(const dist::Endpoint& endpoint, std::chrono::milliseconds patience) {
  const Addresses addresses = resolve(endpoint);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    SocketLink link(::socket(address->ai_family, SOCK_STREAM | flags, 0));
    if (::connect(link.descriptor_, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS) continue;
    pollfd waiting{link.descriptor_, POLLOUT, 0};
    const bool is_ready = ::poll(&waiting, 1, static_cast<int>(patience.count())) == 1;
    if (is_ready && waiting.revents == POLLOUT && !link.is_own_peer()) return link;
  }
  return {};
}

SAMPAN_BODY void SocketLink::send(std::uint64_t kind, std::string_view bytes) {
  const Header header{kind, bytes.size()};
  outgoing_.append(reinterpret_cast<const char*>(&header), sizeof header).append(bytes);
  flush();
}

SAMPAN_BODY void SocketLink::flush() {
  while (sent_ < outgoing_.size()) {
    const ssize_t count = ::send(descriptor_, outgoing_.data() + sent_, outgoing_.size() - sent_, MSG_NOSIGNAL);
    if (count < 0 && is_passing(errno)) return;
    if (count < 0) break;  // reading finds the end
    sent_ += static_cast<std::size_t>(count);
  }
  outgoing_.clear();
  sent_ = 0;
}

SAMPAN_BODY bool SocketLink::receive(std::size_t most) {
  const std::size_t before = incoming_.size();
  std::array<char, 16384> block;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  while (!has_ended_ && incoming_.size() < most) {
    const ssize_t count = ::recv(descriptor_, block.data(), std::min(block.size(), most - incoming_.size()), 0);
    if (count < 0 && is_passing(errno)) break;
    has_ended_ = count <= 0;
    if (count > 0) incoming_.append(block.data(), static_cast<std::size_t>(count));
  }
  return incoming_.size() > before;
}

SAMPAN_BODY std::optional<SocketLink::Frame> SocketLink::take() {
  Header header{};
  if (incoming_.size() < sizeof header) return std::nullopt;
  std::memcpy(&header, incoming_.data(), sizeof header);
  if (incoming_.size() - sizeof header < header.length) return std::nullopt;
  Frame frame{header.kind, incoming_.substr(sizeof header, header.length)};
  incoming_.erase(0, sizeof header + header.length);
  return frame;
}

SAMPAN_BODY SocketLink::Addresses SocketLink::resolve(const dist::Endpoint& endpoint) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(endpoint.host.c_str(), text(endpoint.port).c_str(), &hints, &found); error != 0) {
    fail<JobError>("cannot find rank 0's machine ", endpoint, ": ", ::gai_strerror(error), "; check MASTER_ADDR");
  }
  return {found, ::freeaddrinfo};
}

SAMPAN_BODY void SocketLink::switch_on(int level, int option) const {
  const int on = 1;
  if (is_open()) ::setsockopt(descriptor_, level, option, &on, sizeof on);
}

SAMPAN_BODY bool SocketLink::is_own_peer() const {
  std::array<sockaddr_storage, 2> ends{};
  std::array<socklen_t, 2> sizes{sizeof(sockaddr_storage), sizeof(sockaddr_storage)};
  ::getsockname(descriptor_, reinterpret_cast<sockaddr*>(ends.data()), sizes.data());
  ::getpeername(descriptor_, reinterpret_cast<sockaddr*>(&ends[1]), &sizes[1]);
  return std::memcmp(ends.data(), &ends[1], sizes[0]) == 0;
}

}  // namespace sampan::detail
