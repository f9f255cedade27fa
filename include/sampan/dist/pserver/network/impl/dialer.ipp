// The bodies of dist/pserver/network/dialer.hpp.
#pragma once

#include <sampan/dist/pserver/network/dialer.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY Dialer::Dialer(const dist::ServerSettings& given, Placer placer)
    : Node(given, std::ssize(given.servers), std::move(placer)), attempts_(links_.size()) {
  for (Link& link : links_) link.name = text("server ", link.rank, " (", printable(server_of(link).to_string()), ")");
  launch();
}

SAMPAN_BODY void Dialer::refuse(Index /*peer*/, std::string_view /*reason*/) {
  fail<ValueError>("only a server can refuse");
}

SAMPAN_BODY const dist::Endpoint& Dialer::server_of(const Link& link) const {
  return settings_.servers[static_cast<std::size_t>(link.rank)];
}

SAMPAN_BODY void Dialer::dial(Link& link) {
  Attempts& attempts = attempts_of(link);
  if (link.connection || link.state == Link::State::ended) return;
  if (++attempts.in_this_tick > most_attempts_in_a_tick) return;
  attempts.last = clock_.now();
  const std::vector<Tcp::endpoint>& known = addresses_of(link);
  if (known.empty()) return look_up(link);
  const bool has_failed = attempts.address != attempts.address_at_look_up;
  if (has_failed && attempts.last >= attempts.next_look_up && literal_address(server_of(link)).empty()) look_up(link);
  const Tcp::endpoint address = known[attempts.address % known.size()];
  const auto connection = std::make_shared<Connection>(io_, static_cast<ConnectionOwner&>(*this));
  connection->peer = link.rank;
  link.connection = connection;
  Socket& socket = connection->stream().socket();
  const Tcp protocol = address.protocol();
  ErrorCode error = adopt(socket, protocol, ::socket(protocol.family(), SOCK_STREAM | descriptor_flags, 0));
  // The port that the system lends this socket may be one that a server of the job is about to listen on.
  if (!error) socket.set_option(Socket::reuse_address(true), error);
  if (error) return drop(link, error.message());
  socket.async_connect(address, Handler([this, connection, address](const ErrorCode& outcome) {
                         if (connection->is_open()) on_connected(*connection, address, outcome);
                       }));
}

SAMPAN_BODY void Dialer::look_up(Link& link) {
  Attempts& attempts = attempts_of(link);
  if (std::exchange(attempts.resolving, true)) return;
  attempts.address_at_look_up = attempts.address;
  attempts.next_look_up = clock_.now() + std::min<Duration>(deadline_ / 8, Milliseconds(1000));
  const auto take = [this, &link, &attempts](const ErrorCode& error, const Resolver::results_type& results) {
    attempts.resolving = false;
    std::vector<Tcp::endpoint>& known = addresses_of(link);
    if (error && known.empty()) link.last_fault = error.message();
    const std::vector<Tcp::endpoint> found = addresses_in(results, settings_);
    if (found.empty() || std::ranges::is_permutation(found, known)) return;
    known = found;
    attempts.unheard = 0;
    if (link.connection && !link.joined) drop(link, "its name has another address now");
    dial(link);
  };
  resolver_.async_resolve(server_of(link).host, text(server_of(link).port), Resolver::numeric_service, take);
}

SAMPAN_BODY void Dialer::on_connected(Connection& connection, const Tcp::endpoint& address, ErrorCode error) {
  // TCP connects a socket to itself if it is lent the very port that it asks for.
  if (!error && connection.stream().socket().local_endpoint(error) == address) error = asio::error::connection_refused;
  if (error) {
    const bool is_refusal = error == asio::error::connection_refused;
    return on_broken(connection, {is_refusal ? Broken::Cause::nobody_listens : Broken::Cause::cut, error.message()});
  }
  Link& link = link_at(connection.peer);
  Greeting ours = greeting_for(settings_.rank, link.rank);
  ours.peer_identity = link.identity;
  ours.received = link.ledger.tell();
  if (tls_) connection.stream().start_tls(*tls_, false);
  connection.stage(ours);
  connection.start(false);
}

SAMPAN_BODY void Dialer::on_greeting(Connection& connection, const Greeting& theirs) {
  Link& link = link_at(connection.peer);
  if (theirs.version == protocol_version) {
    if (!theirs.from_server) garbled("it greets as a trainer");
    if (!theirs.accepted) return;
  }
  const std::string why = difference(greeting_for(settings_.rank, link.rank), theirs);
  if (!why.empty()) return on_dismissal(link, why);
  if (link.identity != 0 && link.identity != theirs.identity) return lose(link, link.name + " has been restarted");
  if (link.state == Link::State::live && !link.ledger.can_resume_at(theirs.received)) {
    garbled(text("its greeting acknowledges ", theirs.received, " frames, which cannot be"));
  }
  attempts_of(link).unheard = 0;
  join(link, theirs);
}

SAMPAN_BODY void Dialer::on_broken(Connection& connection, const Broken& fault) {
  using Cause = Broken::Cause;
  Link& link = link_at(connection.peer);
  Attempts& attempts = attempts_of(link);
  const bool has_met = link.identity != 0;
  if (!has_met && (fault.cause == Cause::handshake || fault.cause == Cause::not_tls)) {
    const std::string why = fault.cause == Cause::not_tls
                                ? "the trainer has a token, but the server has none"
                                : text("the TLS handshake failed, as it does with a wrong token (", fault.what(), ")");
    return on_dismissal(link, why + "; give every process the same token in its settings or SAMPAN_JOB_TOKEN");
  }
  attempts.unheard = fault.cause == Cause::nobody_listens ? attempts.unheard + 1 : 0;
  const bool has_gone = attempts.unheard >= addresses_of(link).size();
  // Nobody is left to say goodbye to.
  if (has_met && has_gone && (is_closing() || link.state == Link::State::parting)) return lose(link, {});
  const bool was_joined = link.joined;
  if (!was_joined) ++attempts.address;
  drop(link, fault.what());
  if (!has_gone) dial(link);
  settle();
}

SAMPAN_BODY void Dialer::on_goodbye(Link& link) {
  link.state = Link::State::parting;
  link.owes_heartbeat = true;
  link.ledger.abandon();
  // The callers' memory must be let go. The next greeting acknowledges the goodbye.
  if (!link.connection->has_room()) link.hang_up();
}

SAMPAN_BODY void Dialer::on_dismissal(Link& link, const std::string& reason) {
  lose(link, text(link.name, " refused trainer ", settings_.rank, ": ", reason));
}

SAMPAN_BODY void Dialer::on_tick() {
  Node::on_tick();
  const Duration now = clock_.now();
  for (Link& link : links_) {
    Attempts& attempts = attempts_of(link);
    attempts.in_this_tick = 0;
    // A connection can die without a word. Half of the deadline is left for another.
    if (link.joined && now - link.heard >= deadline_ / 2) {
      drop(link, "nothing came on it");
    } else if (link.connection && !link.joined && now - attempts.last >= std::min(deadline_ / 2, greeting_time)) {
      ++attempts.address;
      drop(link, "it was not answered");
    }
    if (now - attempts.last >= std::min((now - link.heard) / 8, longest_pause)) dial(link);
  }
}

}  // namespace sampan::detail::pserver::network
