// The bodies of dist/pserver/network/listener.hpp.
#pragma once

#include <chrono>
#include <sampan/dist/pserver/network/listener.hpp>
#include <thread>

namespace sampan::detail::pserver::network {

SAMPAN_BODY Listener::Listener(const dist::ServerSettings& given)
    : Node(given, given.trainers, {}), endings_(links_.size()) {
  for (Link& link : links_) link.name = text("trainer ", link.rank);
  listen();
  launch();
}

SAMPAN_BODY void Listener::listen() {
  const dist::Endpoint& own = settings_.servers[static_cast<std::size_t>(settings_.rank)];
  const std::vector<Tcp::endpoint>& known = addresses_[static_cast<std::size_t>(settings_.rank)];
  const auto limit = std::chrono::steady_clock::now() + deadline_;
  for (bool is_first = true;; is_first = false) {
    ErrorCode error;
    std::vector<Tcp::endpoint> candidates = known;
    if (known.empty()) {
      candidates =
          addresses_in(Resolver(io_).resolve(own.host, text(own.port), Resolver::numeric_service, error), settings_);
    }
    if (!error) error = listen_on(candidates);
    if (!error) return;
    const std::string fault = text("server ", settings_.rank, " cannot listen on ", printable(own.to_string()), ": ",
                                   candidates.empty() ? "the name has no address: " : "", error.message());
    const bool may_change =
        known.empty() && (candidates.empty() || error == boost::system::errc::address_not_available);
    if (!may_change || std::chrono::steady_clock::now() >= limit ||
        (settings_.should_stop && settings_.should_stop())) {
      fail<JobError>(fault, "; it needs an address of this machine, and a port that is free");
    }
    if (is_first) log(fault + "; it looks the name up again until the deadline");
    std::this_thread::sleep_for(std::min<Duration>(deadline_ / 8, Milliseconds(250)));
  }
}

SAMPAN_BODY ErrorCode Listener::listen_on(const std::vector<Tcp::endpoint>& candidates) {
  ErrorCode error = asio::error::host_not_found;
  for (const Tcp::endpoint& address : candidates) {
    acceptor_.close(error);
    protocol_ = address.protocol();
    error = adopt(acceptor_, protocol_, ::socket(protocol_.family(), SOCK_STREAM | descriptor_flags, 0));
    if (!error) acceptor_.set_option(Socket::reuse_address(true), error);
    if (!error) acceptor_.bind(address, error);
    if (!error && ::listen(acceptor_.native_handle(), SOMAXCONN) != 0) error = last_error();
    // Trainers would find whoever holds this address first.
    if (!error || error == asio::error::address_in_use) break;
  }
  return error;
}

SAMPAN_BODY void Listener::await_visitor() {
  accepting_ = true;
  acceptor_.async_wait(Socket::wait_read, Handler([this](const ErrorCode& /*error*/) { accept(); }));
}

SAMPAN_BODY void Listener::accept() {
  auto connection = std::make_shared<Connection>(io_, static_cast<ConnectionOwner&>(*this));
  Tcp::endpoint origin;
  auto length = static_cast<socklen_t>(origin.capacity());
  const ErrorCode error = adopt(connection->stream().socket(), protocol_,
                                ::accept4(acceptor_.native_handle(), origin.data(), &length, descriptor_flags));
  if (error == asio::error::would_block || error == asio::error::connection_aborted) return await_visitor();
  if (error) {
    // The next tick tries again. If descriptors have run out, a visitor gives up its own.
    if (error != accept_error_) log("cannot accept a connection: " + error.message());
    accept_error_ = error;
    accepting_ = false;
    return evict_down_to(visitors_.empty() ? 0 : visitors_.size() - 1);
  }
  accept_error_ = {};
  evict_down_to(links_.size() + spare_visitors - 1);
  visitors_.push_back({connection, name_of_address(origin), clock_.now() + std::min(deadline_, greeting_time)});
  connection->start(true);
  await_visitor();
}

SAMPAN_BODY void Listener::evict_down_to(std::size_t count) {
  while (visitors_.size() > count) expel(*visitors_.front().connection, "too many connections have yet to greet");
}

SAMPAN_BODY std::deque<Listener::Visitor>::iterator Listener::find_visitor(const Connection& connection) {
  return std::find_if(visitors_.begin(), visitors_.end(),
                      [&](const Visitor& visitor) { return visitor.connection.get() == &connection; });
}

SAMPAN_BODY void Listener::expel(Connection& connection, const std::string& why) {
  connection.close();
  const auto visitor = find_visitor(connection);
  if (visitor == visitors_.end()) return;
  if (!connection.is_dismissed()) log(text("dropped a connection from ", visitor->origin, ": ", why));
  visitors_.erase(visitor);
}

SAMPAN_BODY void Listener::turn_away(Connection& connection, const std::string& reason, bool is_news) {
  Visitor& visitor = *find_visitor(connection);
  if (is_news) log(text("refused a connection from ", visitor.origin, ": ", printable(reason, most_text_bytes)));
  visitor.leave_by = clock_.now() + std::min(deadline_, courtesy);
  connection.stage(Greeting{.from_server = true});
  connection.dismiss(reason);
}

SAMPAN_BODY void Listener::on_first_byte(Connection& connection, std::byte first) {
  if (first != tls_handshake) return;
  if (tls_) return connection.stream().start_tls(*tls_, true);
  turn_away(connection, "it speaks TLS, but the server has no token");
}

SAMPAN_BODY void Listener::on_greeting(Connection& connection, const Greeting& theirs) {
  if (theirs.from_server) garbled("it greets as a server");
  if (tls_ && !connection.stream().is_tls()) {
    return turn_away(connection,
                     "the server has a token, but the trainer has none; give every process the same "
                     "token in its settings or SAMPAN_JOB_TOKEN");
  }
  Greeting ours = greeting_for(theirs.trainer, settings_.rank);
  if (const std::string why = difference(theirs, ours); !why.empty()) return turn_away(connection, why);
  Link& link = link_at(theirs.trainer);
  if (const std::string why = objection(link, theirs); !why.empty()) {
    // A trainer that has left comes back only to learn that its goodbye arrived.
    return turn_away(connection, why, why != has_left);
  }
  if (!link.ledger.can_resume_at(theirs.received)) garbled("its greeting is out of date");

  if (link.connection) drop(link, "the trainer has made another");
  if (link.state == Link::State::ended) return turn_away(connection, ending_of(link));
  link.connection = connection.shared_from_this();
  visitors_.erase(find_visitor(connection));
  connection.peer = link.rank;
  ours.from_server = ours.accepted = true;
  ours.peer_identity = theirs.identity;
  ours.received = link.ledger.tell();
  connection.stage(ours);
  join(link, theirs);
}

SAMPAN_BODY std::string Listener::objection(const Link& link, const Greeting& theirs) {
  if (theirs.peer_identity != 0 && theirs.peer_identity != identity_) {
    return "the server has been restarted, and has nothing of the job; restart the job from its checkpoint";
  }
  for (const Refused& refused : refused_) {
    if (refused.identity == theirs.identity) return refused.reason;
  }
  if (link.identity != 0 && link.identity != theirs.identity) {
    const bool is_over = link.state == Link::State::ended;
    return text("another process ", is_over ? "has been " : "is already ", link.name,
                is_over ? " in this job" : "; give each trainer a rank of its own");
  }
  return link.state == Link::State::ended ? ending_of(link) : std::string();
}

SAMPAN_BODY void Listener::on_broken(Connection& connection, const Broken& fault) {
  if (connection.peer >= 0 && !connection.is_dismissed()) {
    drop(link_at(connection.peer), fault.what());
  } else if (fault.cause == Broken::Cause::handshake) {
    expel(connection, text("its TLS handshake failed, as it does with a wrong token (", fault.what(), ")"));
  } else {
    expel(connection, fault.what());
  }
  settle();
}

SAMPAN_BODY void Listener::release(Link& link, const std::string& reason) {
  ending_of(link) = reason;
  link.joined = false;
  const std::shared_ptr<Connection> connection = std::exchange(link.connection, nullptr);
  if (!connection) return;
  visitors_.push_back({connection, link.name, clock_.now() + std::min(deadline_, courtesy)});
  connection->dismiss(reason);
}

SAMPAN_BODY void Listener::on_refusal_order(Link& link, const std::string& given) {
  const std::string reason = given.empty() ? "no reason was given" : given.substr(0, most_text_bytes);
  log(text("refused ", link.name, ": ", printable(reason, most_text_bytes)));
  if (refused_.size() == most_refusals_kept) refused_.pop_front();
  if (link.identity != 0) refused_.push_back({link.identity, reason});
  end(link, reason);
  link = {.rank = link.rank, .name = link.name, .heard = clock_.now()};
}

SAMPAN_BODY bool Listener::is_lingering() const {
  return std::any_of(visitors_.begin(), visitors_.end(),
                     [](const Visitor& visitor) { return visitor.connection->is_dismissed(); });
}

SAMPAN_BODY void Listener::on_tick() {
  if (!accepting_) await_visitor();
  for (std::size_t i = visitors_.size(); i-- > 0;) {
    if (clock_.now() >= visitors_[i].leave_by) expel(*visitors_[i].connection, "it did not greet in time");
  }
  if (settings_.should_stop && settings_.should_stop()) give_up_absent();
  Node::on_tick();
}

SAMPAN_BODY void Listener::give_up_absent() {
  for (Link& link : links_) {
    // One whose connection has only just broken may be making another.
    const bool may_return = link.identity != 0 && clock_.now() - link.heard < courtesy;
    if (link.state != Link::State::live || link.joined || may_return) continue;
    lose(link, text(link.name, " is not there, and the server has been told to stop"));
  }
}

SAMPAN_BODY void Listener::on_end(const std::string& failure) {
  ErrorCode ignored;
  acceptor_.close(ignored);
  for (const Visitor& visitor : visitors_) visitor.connection->close();
  visitors_.clear();
  Node::on_end(failure);
}

}  // namespace sampan::detail::pserver::network
