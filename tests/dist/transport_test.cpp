// Delivery, ends and deadlines.
#include <fcntl.h>

#include <csignal>
#include <cstring>
#include <random>
#include <set>
#include "support/catch.hpp"

#include "transport_trial.hpp"

namespace sampan::test::transport {
namespace {

std::string transport_noise(std::size_t count, std::mt19937_64& random) {
  std::string bytes(count, '\0');
  for (std::size_t i = 0; i < count; i += 8) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[i], &word, std::min<std::size_t>(8, count - i));
  }
  return bytes;
}

/// Mostly small, with sizes on both sides of those at which the transport stops copying.
std::vector<std::string> transport_payloads(std::size_t count, std::mt19937_64& random) {
  constexpr std::array<std::size_t, 8> sizes{0, 0, 1, 100, 100, 3000, 16383, 40000};
  std::vector<std::string> payloads;
  while (payloads.size() < count) payloads.push_back(transport_noise(sizes[random() % 8] + random() % 3, random));
  return payloads;
}

void transport_send_all(Transport& from, const std::vector<std::string>& payloads) {
  std::int64_t number = 0;
  for (const std::string& payload : payloads) from.send(0, {7, {number++, -1, INT64_MIN}, payload_of(payload)});
}

void transport_expect_all(Transport& to, const std::vector<std::string>& payloads) {
  std::int64_t number = 0;
  for (const std::string& payload : payloads) {
    const Event event = to.next();
    REQUIRE(described(event) == "message 7 from 0");
    REQUIRE(event.message.words == std::array<std::int64_t, 3>{number++, -1, INT64_MIN});
    REQUIRE((bytes_in(event.message.payload) == payload));
  }
}

std::set<int> transport_descriptors() {
  std::set<int> open;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) >= 0) open.insert(descriptor);
  }
  return open;
}

}  // namespace

TEST_CASE("a transport delivers in order, whichever side starts first", "[threads]") {
  Trial trial;
  trial.settings.token = GENERATE("", "secret");
  const bool server_first = GENERATE(true, false);
  std::mt19937_64 random(1);
  std::vector<std::string> payloads = transport_payloads(300, random);
  payloads[150] = transport_noise(9'000'001, random);

  auto first = server_first ? trial.server() : trial.trainer();
  transport_send_all(*first, payloads);
  std::this_thread::sleep_for(milliseconds(20));
  auto second = server_first ? trial.trainer() : trial.server();
  transport_send_all(*second, payloads);
  transport_expect_all(*first, payloads);
  second->close("");
  CHECK(described(first->next()) == "0 left");
  CHECK_THROWS_AS(first->next(), JobError);
  first->send(0, {});
  first->close("");
  CHECK(trial.log().empty());
}

TEST_CASE("a transport delivers exactly once across cuts at any byte", "[threads]") {
  const std::uint64_t seed = GENERATE(1U, 2U, 3U);
  const bool server_closes = GENERATE(false, true);
  Trial trial;
  trial.settings.token = GENERATE("", "secret");
  CAPTURE(seed, server_closes, trial.settings.token);
  std::mt19937_64 random(seed);
  const auto up = transport_payloads(100, random);
  const auto down = transport_payloads(100, random);
  const auto last = transport_payloads(30, random);
  // A third of the cuts fall in the handshake, the greetings or the first headers.
  CuttingProxy proxy(trial.port(), [&random] {
    CuttingProxy::Allowance allowance{1 + random() % 200'000, 1 + random() % 200'000};
    if (random() % 3 == 0) allowance[random() % 2] = 1 + random() % 600;
    return allowance;
  });
  std::atomic<std::ptrdiff_t> placed = 0;
  auto server = trial.server();
  auto trainer = trial.trainer_behind(proxy, [&placed](Index, const Message&, std::size_t) {
    ++placed;
    return Array();
  });

  transport_send_all(*trainer, up);
  transport_send_all(*server, down);
  transport_expect_all(*server, up);
  transport_expect_all(*trainer, down);
  CHECK(placed == std::count_if(down.begin(), down.end(), [](const std::string& bytes) { return !bytes.empty(); }));
  Transport& closer = server_closes ? *server : *trainer;
  Transport& other = server_closes ? *trainer : *server;
  transport_send_all(closer, last);
  closer.close("");
  transport_expect_all(other, last);
  CHECK(described(other.next()) == "0 left");
  CHECK(proxy.cuts >= 4);
}

TEST_CASE("a goodbye and its answer survive a cut at each of their parts", "[threads]") {
  const std::size_t direction = GENERATE(0U, 1U);
  const std::size_t offset = GENERATE(1U, 72U, 100U, 120U, 122U);
  const bool server_closes = GENERATE(false, true);
  CAPTURE(direction, offset, server_closes);
  Trial trial;
  CuttingProxy proxy(trial.port(), [=, is_first = true]() mutable {
    CuttingProxy::Allowance allowance{CuttingProxy::unlimited, CuttingProxy::unlimited};
    if (std::exchange(is_first, false)) allowance[direction] = offset;
    return allowance;
  });
  auto server = trial.server();
  auto trainer = trial.trainer_behind(proxy);
  (server_closes ? server : trainer)->close("no disk");
  Transport& other = server_closes ? *trainer : *server;
  CHECK_THAT(described(other.next()), EndsWith(" failed: no disk"));
  CHECK_THROWS_AS(other.next(), JobError);
  // Behind a proxy, a server that has gone cannot be told from a cut.
  trainer.reset();
}

TEST_CASE("a server holds 64 trainers, and a trainer several servers", "[threads]") {
  Trial trial(64, 2);
  const std::array servers{trial.server(0), trial.server(1)};
  std::vector<std::unique_ptr<Transport>> trainers;
  for (Index rank = 0; rank < 64; ++rank) {
    trainers.push_back(trial.trainer(rank));
    for (Index server = 0; server < 2; ++server) trainers.back()->send(server, {1, {rank, server}});
  }
  for (Index server = 0; server < 2; ++server) {
    for (int i = 0; i < 64; ++i) {
      const Event event = servers[server]->next();
      REQUIRE(event.message.words == std::array<std::int64_t, 3>{event.peer, server});
      servers[server]->send(event.peer, event.message);
    }
  }
  for (Index rank = 0; rank < 64; ++rank) {
    for (int i = 0; i < 2; ++i) {
      const Event event = trainers[rank]->next();
      REQUIRE(event.message.words == std::array<std::int64_t, 3>{rank, event.peer});
    }
    trainers[rank]->close("");
    for (const auto& server : servers) REQUIRE(described(server->next()) == detail::text(rank, " left"));
  }
}

TEST_CASE("payloads are placed, released and checked", "[threads]") {
  Trial trial;
  const Array place = Array::zeros(Cpu::memory(), DType::f32, Dims{25000});
  auto server = trial.server();
  auto trainer =
      trial.trainer(0, [&](Index, const Message& head, std::size_t) { return head.kind == 1 ? place : Array(); });
  std::mt19937_64 random(2);

  SECTION("into the placer's array") {
    const std::string bytes = transport_noise(place.bytes(), random);
    server->send(0, {1, {}, payload_of(bytes)});
    CHECK(trainer->next().message.payload.shares_storage(place));
    CHECK((bytes_in(place) == bytes));
  }
  SECTION("but not if it has another size") {
    server->send(0, {1, {}, payload_of("abc")});
    CHECK_THAT(described(trainer->next()), ContainsSubstring("it has 3 bytes, but its place has 100000"));
    server->refuse(0, "done");
  }
  SECTION("an empty one is not an absent one") {
    server->send(0, {2, {}, payload_of("")});
    server->send(0, {2});
    CHECK(trainer->next().message.payload.bytes() == 0);
    CHECK_FALSE(trainer->next().message.payload.defined());
  }
  SECTION("the sender lets go without an answer") {
    Array payload = payload_of(transport_noise(GENERATE(10U, 1000000U), random));
    const auto storage = payload.weak_storage();
    trainer->send(0, {2, {}, std::move(payload)});
    CHECK(eventually([&] { return storage.expired(); }));
  }
  SECTION("what cannot be sent") {
    char byte = 0;
    const Dims too_many{static_cast<Index>(pserver::most_payload_bytes) + 1};
    CHECK_THROWS_AS(trainer->send(0, {2, {}, Array::borrowed(Cpu::memory(), DType::u8, too_many, &byte)}), ValueError);
    CHECK_THROWS_AS(trainer->send(0, {2, {}, place.sliced(0, 0, 10, 2)}), ValueError);
    CHECK_THROWS_AS(trainer->send(1, {}), ValueError);
  }
}

TEST_CASE("a peer's failure arrives after its messages, as printable text", "[threads]") {
  Trial trial;
  auto server = trial.server();
  auto trainer = trial.trainer();
  trainer->send(0, {3});
  const bool is_closed = GENERATE(true, false);
  if (is_closed) trainer->close("bad\n\x1b[2Jnews");
  trainer.reset();
  CHECK(described(server->next()) == "message 3 from 0");
  CHECK_THAT(described(server->next()), StartsWith(is_closed ? "lost: trainer 0 failed: bad\\x0a\\x1b[2Jnews"
                                                             : "lost: trainer 0 failed: it ended without"));
}

TEST_CASE("a peer that never comes is named at the deadline", "[threads]") {
  Trial trial;
  trial.settings.deadline = milliseconds(150);
  const auto start = std::chrono::steady_clock::now();
  CHECK(described(trial.server()->next()) == "lost: trainer 0 never came in 150 ms");
  CHECK_THAT(described(trial.trainer()->next()),
             StartsWith(detail::text("lost: server 0 (127.0.0.1:", trial.port(), ") never came in 150 ms")));
  CHECK(std::chrono::steady_clock::now() - start >= milliseconds(300));
}

TEST_CASE("heartbeats keep idle peers, and silence loses them", "[threads]") {
  Trial trial;
  CuttingProxy proxy(trial.port());
  auto trainer = trial.trainer_behind(proxy);
  trial.settings.deadline = milliseconds(1000);
  auto server = trial.server();
  REQUIRE(can_talk(*trainer, *server));
  std::this_thread::sleep_for(milliseconds(1500));
  REQUIRE(can_talk(*trainer, *server));

  proxy.blocked = true;
  CHECK_THAT(described(server->next()), StartsWith("lost: trainer 0 has been silent for 1000 ms"));
  proxy.blocked = false;
  CHECK_THAT(described(trainer->next()),
             ContainsSubstring("refused trainer 0: it has been given up, since trainer 0 has been silent"));
  CHECK_THAT(described(trial.trainer()->next()), ContainsSubstring("another process has been trainer 0"));
}

TEST_CASE("a connection that dies without a word is replaced", "[threads]") {
  Trial trial;
  CuttingProxy proxy(trial.port());
  auto server = trial.server();
  trial.settings.deadline = milliseconds(2000);
  auto trainer = trial.trainer_behind(proxy);
  REQUIRE(can_talk(*trainer, *server));
  proxy.forgets = true;
  REQUIRE(eventually([&] { return !proxy.forgets; }));
  CHECK(can_talk(*trainer, *server));
  CHECK(trial.logs("nothing came on it"));
}

TEST_CASE("a message that never gets through ends at the deadline", "[threads]") {
  Trial trial;
  CuttingProxy proxy(trial.port(), [] { return CuttingProxy::Allowance{1000, CuttingProxy::unlimited}; });
  auto server = trial.server();
  trial.settings.deadline = milliseconds(1000);
  auto trainer = trial.trainer_behind(proxy);
  trainer->send(0, {1, {}, payload_of(std::string(2000, 'x'))});
  CHECK_THAT(described(trainer->next()), ContainsSubstring("its connection keeps breaking"));
}

TEST_CASE("a transport does not take its own stall for the silence of its peers", "[threads]") {
  Trial trial(1, 2);
  auto first = trial.server(0);
  trial.settings.deadline = milliseconds(1000);
  auto trainer = trial.trainer(0, [](Index, const Message&, std::size_t) {
    std::this_thread::sleep_for(milliseconds(1200));
    return Array();
  });
  first->send(0, {1, {}, payload_of("x")});
  CHECK(described(trainer->next()) == "message 1 from 0");
  trial.settings.deadline = ample;
  auto second = trial.server(1);
  second->send(0, {2});
  CHECK(described(trainer->next()) == "message 2 from 1");
  trainer->close("");
}

TEST_CASE("a transport keeps its descriptors and its thread to itself", "[threads]") {
  Trial trial;
  const std::set<int> before = transport_descriptors();
  {
    std::atomic<bool> signals_blocked = false;
    auto server = trial.server();
    auto trainer = trial.trainer(0, [&](Index, const Message&, std::size_t) {
      sigset_t mask;
      pthread_sigmask(SIG_BLOCK, nullptr, &mask);
      signals_blocked = sigismember(&mask, SIGTERM) == 1 && sigismember(&mask, SIGINT) == 1;
      return Array();
    });
    server->send(0, {1, {}, payload_of("x")});
    trainer->next();
    CHECK(signals_blocked);
    sigset_t own;
    pthread_sigmask(SIG_BLOCK, nullptr, &own);
    CHECK(sigismember(&own, SIGTERM) == 0);
    for (const int descriptor : transport_descriptors()) {
      if (!before.contains(descriptor)) CHECK((::fcntl(descriptor, F_GETFD) & FD_CLOEXEC) != 0);
    }
  }
  CHECK(transport_descriptors() == before);
}

}  // namespace sampan::test::transport
