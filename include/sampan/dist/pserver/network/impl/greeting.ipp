// The bodies of dist/pserver/network/greeting.hpp.
#pragma once

#include <sampan/dist/pserver/network/greeting.hpp>

namespace sampan::detail::pserver::network {

SAMPAN_BODY std::array<std::byte, Greeting::bytes> encode(const Greeting& greeting) {
  std::array<std::byte, Greeting::bytes> bytes{};
  Packer out{bytes.data()};
  for (const char letter : Greeting::magic) out.put(static_cast<std::uint8_t>(letter));
  out.put(greeting.version);
  out.put((greeting.from_server ? 1U : 0U) | (greeting.accepted ? 2U : 0U) | (greeting.asynchronous ? 4U : 0U));
  for (const auto field : {greeting.trainer, greeting.trainers, greeting.server, greeting.servers}) out.put(field);
  for (const auto field : {greeting.max_staleness, greeting.deadline_ms}) out.put(field);
  for (const auto field : {greeting.identity, greeting.peer_identity, greeting.received}) out.put(field);
  return bytes;
}

SAMPAN_BODY void check_magic(const std::byte* bytes, std::size_t count) {
  for (std::size_t i = 0; i < count && i < Greeting::magic.size(); ++i) {
    if (static_cast<char>(bytes[i]) != Greeting::magic[i]) garbled("it does not speak Sampan's protocol");
  }
}

SAMPAN_BODY std::uint32_t decode_version(const std::byte* bytes) {
  return Unpacker{bytes + Greeting::magic.size()}.take<std::uint32_t>();
}

SAMPAN_BODY Greeting decode_greeting(const std::byte* bytes) {
  Unpacker in{bytes + Greeting::preamble_bytes};
  const auto flags = in.take<std::uint32_t>();
  Greeting greeting{.from_server = (flags & 1) != 0, .accepted = (flags & 2) != 0, .asynchronous = (flags & 4) != 0};
  for (auto* field : {&greeting.trainer, &greeting.trainers, &greeting.server, &greeting.servers}) {
    *field = in.take<std::uint32_t>();
  }
  for (auto* field : {&greeting.max_staleness, &greeting.deadline_ms}) *field = in.take<std::int64_t>();
  for (auto* field : {&greeting.identity, &greeting.peer_identity, &greeting.received}) {
    *field = in.take<std::uint64_t>();
  }
  if (flags > 7 || (greeting.accepted && !greeting.from_server)) garbled(text("its greeting has the flags ", flags));
  // A refusal tells a stranger nothing of the job.
  const bool is_refusal = greeting.from_server && !greeting.accepted;
  if (!is_refusal && (greeting.trainer >= greeting.trainers || greeting.server >= greeting.servers ||
                      greeting.max_staleness < -1 || greeting.deadline_ms < 1 || greeting.identity == 0)) {
    garbled("its greeting has a field that is out of range");
  }
  return greeting;
}

SAMPAN_BODY std::string difference(const Greeting& trainer, const Greeting& server) {
  const auto versus = [](std::string_view what, const std::string& on_trainer, const std::string& on_server) {
    return text(what, " is ", on_trainer, " on the trainer, but ", on_server, " on the server");
  };
  const auto mode = [](const Greeting& side) { return text(side.asynchronous ? "asynchronous" : "synchronous"); };
  const auto bound = [](const Greeting& side) { return side.max_staleness < 0 ? "unset" : text(side.max_staleness); };
  if (trainer.version != server.version) {
    return versus("the protocol version", text(trainer.version), text(server.version)) +
           "; build both with the same Sampan";
  }
  if (trainer.trainers != server.trainers) {
    return versus("the number of trainers", text(trainer.trainers), text(server.trainers));
  }
  if (trainer.servers != server.servers) {
    return versus("the number of servers", text(trainer.servers), text(server.servers));
  }
  if (trainer.server != server.server) {
    return versus("this server's rank", text(trainer.server), text(server.server)) +
           "; list the servers in the same order everywhere";
  }
  if (trainer.asynchronous != server.asynchronous) return versus("the job", mode(trainer), mode(server));
  if (trainer.max_staleness != server.max_staleness) return versus("max_staleness", bound(trainer), bound(server));
  return {};
}

}  // namespace sampan::detail::pserver::network
