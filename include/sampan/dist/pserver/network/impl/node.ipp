// The bodies of dist/pserver/network/node.hpp.
#pragma once

#include <sampan/dist/pserver/network/node.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY Node::Node(const dist::ServerSettings& given, Index peers, Placer placer)
    : IoThread(peers, std::min<Duration>(bounded(given.deadline) / 8, Milliseconds(50))),
      settings_(given),
      deadline_(bounded(given.deadline)),
      addresses_(permitted_addresses(io_, given)),
      tls_(given.token.empty() ? nullptr : std::make_unique<TlsContext>(given.token)),
      links_(static_cast<std::size_t>(peers)),
      placer_(std::move(placer)) {
  while (identity_ == 0) {
    if (::getentropy(&identity_, sizeof identity_) != 0) fail<JobError>("getentropy failed: ", last_error().message());
  }
  for (Index rank = 0; rank < peers; ++rank) link_at(rank).rank = rank;
}

SAMPAN_BODY void Node::log(const std::string& line) const noexcept {
  try {
    if (settings_.log) settings_.log(line);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a failing log must not end the job
  }
}

SAMPAN_BODY Greeting Node::greeting_for(Index trainer, Index server) const {
  return {.asynchronous = settings_.asynchronous,
          .trainer = static_cast<std::uint32_t>(trainer),
          .trainers = static_cast<std::uint32_t>(settings_.trainers),
          .server = static_cast<std::uint32_t>(server),
          .servers = static_cast<std::uint32_t>(settings_.servers.size()),
          .max_staleness = settings_.max_staleness.value_or(-1),
          .deadline_ms = settings_.deadline.count(),
          .identity = identity_};
}

SAMPAN_BODY void Node::join(Link& link, const Greeting& theirs) {
  link.identity = theirs.identity;
  link.joined = true;
  link.last_fault.clear();
  link.heard = link.spoke = clock_.now();
  link.heartbeat_period = std::min({deadline_, bounded(Milliseconds(theirs.deadline_ms)), courtesy}) / 8;
  if (link.state == Link::State::live) note_progress(link, link.ledger.resume_at(theirs.received));
}

SAMPAN_BODY void Node::drop(Link& link, const std::string& why) {
  const bool was_joined = link.joined;
  link.hang_up();
  link.last_fault = why;
  if (!was_joined || link.state != Link::State::live) return;
  // A peer that hears our goodbye in the middle of a frame hangs up on purpose.
  if (!is_closing()) log(text("dropped the connection with ", link.name, ": ", why));
  if (link.ledger.is_settled()) return;
  if (!link.stuck_since) link.stuck_since = clock_.now();
  if (clock_.now() - *link.stuck_since < deadline_) return;
  lose(link, text(link.name, " has received no message for ", settings_.deadline.count(),
                  " ms, since its connection keeps breaking: ", why));
}

SAMPAN_BODY void Node::report(Link& link, Event::Kind kind, const std::string& reason) {
  if (is_closing()) return;
  if (kind == Event::Kind::lost) log(reason);
  events_.push_back({kind, link.rank, Message(), reason});
}

SAMPAN_BODY void Node::end(Link& link, const std::string& reason_for_peer) {
  link.state = Link::State::ended;
  link.ledger.abandon();
  link.room = {};
  release(link, reason_for_peer);
}

SAMPAN_BODY void Node::lose(Link& link, const std::string& reason) {
  const bool was_live = link.state == Link::State::live;
  end(link, "it has been given up, since " + reason);
  if (was_live) report(link, Event::Kind::lost, reason);
  settle();
}

SAMPAN_BODY void Node::settle() {
  mailbox_.publish(events_);
  const auto has_ended = [](const Link& link) { return link.state == Link::State::ended; };
  if (is_closing() && std::all_of(links_.begin(), links_.end(), has_ended) && !is_lingering()) io_.stop();
}

SAMPAN_BODY void Node::on_tick() {
  for (Link& link : links_) {
    // What is waiting is read before anyone is blamed.
    if (link.connection && is_overdue(link)) link.connection->serve();
    if (is_overdue(link)) {
      lose(link, silence_of(link));
    } else if (link.joined) {
      link.owes_heartbeat |= link.ledger.untold_bytes() > 0 || clock_.now() - link.spoke >= link.heartbeat_period;
      if (link.owes_heartbeat) link.connection->flush();
    }
  }
  settle();
}

SAMPAN_BODY void Node::on_end(const std::string& failure) {
  for (Link& link : links_) {
    link.hang_up();
    if (link.state != Link::State::ended) lose(link, text(link.name, " is out of reach: ", printable(failure)));
  }
  settle();
}

SAMPAN_BODY std::string Node::text_in(const Array& payload) {
  return payload.defined() ? printable({payload.data<char>(), payload.bytes()}, most_text_bytes) : std::string();
}

SAMPAN_BODY bool Node::is_overdue(const Link& link) const {
  if (link.state == Link::State::ended) return false;
  const Duration now = clock_.now();
  const bool is_courtesy = has_failed_ || link.state == Link::State::parting;
  return now - link.heard >= (is_courtesy ? std::min(deadline_, courtesy) : deadline_) ||
         (is_closing() && now - *closing_since_ >= deadline_);
}

SAMPAN_BODY std::string Node::silence_of(const Link& link) const {
  const std::string fault = link.last_fault.empty() ? "" : text(" (last connection: ", link.last_fault, ")");
  return text(link.name, link.identity == 0 ? " never came in " : " has been silent for ", settings_.deadline.count(),
              " ms", fault);
}

SAMPAN_BODY void Node::obey(std::vector<Order>& orders) {
  for (Order& order : orders) {
    Link& link = link_at(order.peer);
    if (order.kind == Order::Kind::refuse) {
      if (!is_closing()) on_refusal_order(link, order.reason);
      mailbox_.publish(events_);
      mailbox_.forget(order.peer);
    } else if (order.kind == Order::Kind::close) {
      begin_closing(order.reason);
    } else if (link.state == Link::State::live && !is_closing()) {
      link.ledger.add(frame_of(FrameType::message, std::move(order.message)));
    }
  }
  orders.clear();
  for (Link& link : links_) {
    if (link.joined && link.ledger.has_unsent()) link.connection->flush();
  }
  settle();
}

SAMPAN_BODY void Node::begin_closing(const std::string& failure) {
  closing_since_ = clock_.now();
  has_failed_ = !failure.empty();
  const Frame goodbye = frame_of(FrameType::goodbye, {.payload = text_payload(failure)});
  for (Link& link : links_) {
    if (link.state == Link::State::live) link.ledger.add(goodbye);
  }
}

SAMPAN_BODY void Node::note_progress(Link& link, bool has_progressed) {
  if (has_progressed) link.stuck_since.reset();
  if (has_progressed && is_closing() && link.ledger.is_settled()) on_delivered(link);
}

SAMPAN_BODY bool Node::admit(Link& link, const FrameHeader& header) {
  if (header.type == FrameType::dismissal) return true;
  if (!link.joined) garbled("a frame follows a refusal");
  if (header.is_numbered()) {
    if (link.state != Link::State::live) garbled("a frame follows the goodbye");
    link.ledger.check_order(header);
  }
  note_progress(link, link.ledger.acknowledge(header.received));
  return link.state != Link::State::ended;
}

SAMPAN_BODY Array Node::on_header(Connection& connection, const FrameHeader& header) {
  Link& link = link_at(connection.peer);
  if (!admit(link, header)) return {};
  if (header.type != FrameType::message) return fresh_bytes(header.payload_bytes);
  if (link.room.defined() && link.room.bytes() == header.payload_bytes) return link.room;
  try {
    link.room = find_room(link.rank, header);
  } catch (const std::exception& error) {
    lose(link, text(link.name, " sent a message that cannot be taken: ", error.what()));
  }
  return link.room;
}

SAMPAN_BODY Array Node::find_room(Index peer, const FrameHeader& header) const {
  Array room = placer_ && !is_closing() ? placer_(peer, {header.kind, header.words}, header.payload_bytes) : Array();
  if (!room.defined()) return fresh_bytes(header.payload_bytes);
  if (room.bytes() != header.payload_bytes || !is_plain(room)) {
    fail<JobError>("it has ", header.payload_bytes, " bytes, but its place has ", room.bytes(),
                   " or is not contiguous and on the host");
  }
  return room;
}

SAMPAN_BODY void Node::on_frame(Connection& connection, const FrameHeader& header, Array payload) {
  Link& link = link_at(connection.peer);
  if (!admit(link, header) || header.type == FrameType::heartbeat) return;
  if (header.type == FrameType::dismissal) return on_dismissal(link, text_in(payload));
  link.ledger.count_received(header);
  link.room = {};
  if (header.type == FrameType::goodbye) {
    const std::string failure = text_in(payload);
    on_goodbye(link);
    report(link, failure.empty() ? Event::Kind::left : Event::Kind::lost,
           failure.empty() ? failure : text(link.name, " failed: ", failure));
  } else if (!is_closing()) {
    if (header.has_payload && !payload.defined()) payload = fresh_bytes(0);
    events_.push_back({Event::Kind::message, link.rank, {header.kind, header.words, std::move(payload)}});
  }
}

SAMPAN_BODY void Node::on_sign_of_life(Connection& connection) {
  if (connection.peer >= 0) {
    if (Link& link = link_at(connection.peer); link.joined && link.connection.get() == &connection) {
      link.heard = clock_.now();
    }
  }
  settle();
}

SAMPAN_BODY void Node::on_room(Connection& connection) {
  if (connection.peer < 0) return;
  Link& link = link_at(connection.peer);
  Ledger& ledger = link.ledger;
  if (!link.joined || (!ledger.has_unsent() && !link.owes_heartbeat && ledger.untold_bytes() < prompt_bytes)) return;
  if (!ledger.has_unsent()) connection.stage(Frame{}, ledger.tell());
  while (ledger.has_unsent() && connection.has_room()) connection.stage(ledger.next_unsent(), ledger.tell());
  link.owes_heartbeat = false;
  link.spoke = clock_.now();
}

}  // namespace sampan::detail::pserver::network
