// A server's transport: accepts connections, and decides who is let in.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <sampan/dist/pserver/network/node.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::detail::pserver::network {

/// A trainer with the identity that holds its rank replaces its earlier connection. One that has been given up or sent
/// away is refused with the original cause, and only a rank whose process was sent away is free again. A connection is
/// dropped if it does not greet in 10 s or the deadline, or is the oldest of too many visitors.
class Listener final : public Node {
 public:
  explicit Listener(const dist::ServerSettings& given);
  ~Listener() override { close(unclosed); }

 private:
  /// A connection that belongs to no link: it has yet to greet, or has been dismissed.
  struct Visitor {
    std::shared_ptr<Connection> connection;
    std::string origin;
    Duration leave_by;
  };

  struct Refused {
    std::uint64_t identity;
    std::string reason;
  };

  /// How many visitors there can be beyond one for each trainer.
  static constexpr std::size_t spare_visitors = 64;
  static constexpr std::size_t most_refusals_kept = 4096;
  static constexpr std::byte tls_handshake{0x16};

  /// Waits, up to the deadline, for the server's name to have an address of this machine.
  void listen();
  ErrorCode listen_on(const std::vector<Tcp::endpoint>& candidates);
  void give_up_absent();
  void await_visitor();
  void accept();
  void evict_down_to(std::size_t count);
  std::deque<Visitor>::iterator find_visitor(const Connection& connection);
  void expel(Connection& connection, const std::string& why);
  void turn_away(Connection& connection, const std::string& reason, bool is_news = true);
  SAMPAN_DECL void on_first_byte(Connection& connection, std::byte first) override;
  SAMPAN_DECL void on_greeting(Connection& connection, const Greeting& theirs) override;

  /// Why a trainer of this job cannot have its rank; empty if it can.
  std::string objection(const Link& link, const Greeting& theirs);

  SAMPAN_DECL void on_broken(Connection& connection, const Broken& fault) override;

  std::string& ending_of(const Link& link) { return endings_[static_cast<std::size_t>(link.rank)]; }

  SAMPAN_DECL void release(Link& link, const std::string& reason) override;

  void on_goodbye(Link& link) override { end(link, std::string(has_left)); }
  void on_delivered(Link& link) override { end(link, "the server has closed"); }
  void on_dismissal(Link& /*link*/, const std::string& /*reason*/) override { garbled("only a server dismisses"); }

  SAMPAN_DECL void on_refusal_order(Link& link, const std::string& given) override;
  SAMPAN_DECL bool is_lingering() const override;
  SAMPAN_DECL void on_tick() override;
  SAMPAN_DECL void on_end(const std::string& failure) override;

  static constexpr std::string_view has_left = "it has left the job";

  Socket acceptor_{io_};
  Tcp protocol_ = Tcp::v4();
  bool accepting_ = false;
  ErrorCode accept_error_;
  std::deque<Visitor> visitors_;      // the oldest first
  std::deque<Refused> refused_;       // whose ranks are free again
  std::vector<std::string> endings_;  // what each trainer that has ended is told if it comes back
};

}  // namespace sampan::detail::pserver::network

#if !defined(SAMPAN_COMPILED_PSERVER)
#include <sampan/dist/pserver/network/impl/listener.ipp>
#endif
