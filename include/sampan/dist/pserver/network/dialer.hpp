// A trainer's transport: connects to each server, and again whenever a connection drops.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <sampan/dist/pserver/network/node.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sampan::detail::pserver::network {

/// It keeps trying a server that does not listen yet, at most 250 ms apart, and after a failure looks its name up again
/// about once a second. It replaces a connection that has brought nothing for half of the deadline.
class Dialer final : public Node {
 public:
  Dialer(const dist::ServerSettings& given, Placer placer);
  ~Dialer() override { close(unclosed); }

  SAMPAN_DECL void refuse(Index /*peer*/, std::string_view /*reason*/) override;

 private:
  struct Attempts {
    Duration last{};
    std::size_t address = 0;  ///< moves on after each failure
    std::size_t unheard = 0;  ///< addresses in a row where nobody listens
    int in_this_tick = 0;
    bool resolving = false;
    std::size_t address_at_look_up = 0;
    Duration next_look_up{};  ///< the earliest, for a name that has an address
  };

  static constexpr int most_attempts_in_a_tick = 4;
  static constexpr Duration longest_pause = Milliseconds(250);

  const dist::Endpoint& server_of(const Link& link) const;
  std::vector<Tcp::endpoint>& addresses_of(const Link& link) { return addresses_[static_cast<std::size_t>(link.rank)]; }
  Attempts& attempts_of(const Link& link) { return attempts_[static_cast<std::size_t>(link.rank)]; }

  void dial(Link& link);

  /// A name may get its address only when its server starts, and until then may have that of an earlier server.
  /// The known addresses stay in use meanwhile, since it may be the name server that has failed.
  void look_up(Link& link);

  void on_connected(Connection& connection, const Tcp::endpoint& address, ErrorCode error);
  SAMPAN_DECL void on_greeting(Connection& connection, const Greeting& theirs) override;
  SAMPAN_DECL void on_broken(Connection& connection, const Broken& fault) override;

  void release(Link& link, const std::string& /*reason*/) override { link.hang_up(); }

  SAMPAN_DECL void on_goodbye(Link& link) override;
  SAMPAN_DECL void on_dismissal(Link& link, const std::string& reason) override;
  SAMPAN_DECL void on_tick() override;

  std::vector<Attempts> attempts_;
  Resolver resolver_{io_};
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/dialer.ipp>
#endif
