// Who is let in, and what becomes of the others.
#include <sampan/dist/pserver/network/sockets.hpp>
#include <sampan/dist/pserver/network/tls.hpp>

#include "support/catch.hpp"

#include "transport_trial.hpp"

namespace sampan::test::transport {
namespace {

using pserver::network::FrameHeader;
using pserver::network::FrameType;
using pserver::network::Greeting;

constexpr Greeting access_greeting{.trainers = 1, .servers = 1, .deadline_ms = 30000, .identity = 77};

/// Connects, says this, and returns all that the server answers before it hangs up.
std::string access_answer(const Trial& trial, const std::string& bytes) {
  const PlainSocket socket;
  REQUIRE(socket.connect(trial.port()));
  socket.write(bytes);
  return socket.read_to_end();
}

std::string access_from_hex(std::string_view digits) {
  std::string bytes;
  for (std::size_t i = 0; i < digits.size(); i += digits[i] == ' ' ? 1 : 2) {
    if (digits[i] != ' ') bytes += static_cast<char>(std::stoi(std::string(digits.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

}  // namespace

TEST_CASE("greetings and frames have the documented bytes") {
  const Greeting greeting{2, true, true, true, 2, 3, 4, 5, -1, 0x106, 7, 8, 9};
  CHECK(as_string(encode(greeting)) ==
        "SAMPANPS" + access_from_hex("02000000 07000000 02000000 03000000 04000000 05000000 ffffffffffffffff "
                                     "0601000000000000 0700000000000000 0800000000000000 0900000000000000"));
  CHECK(pserver::network::decode_greeting(encode(greeting).data()) == greeting);
  const FrameHeader header{FrameType::message, true, 0x203, 0x40506, 7, 8, {9, -2, 11}};
  CHECK(as_string(encode(header)) == access_from_hex("01 01 0302 06050400 0700000000000000 0800000000000000 "
                                                     "0900000000000000 feffffffffffffff 0b00000000000000"));
  CHECK(pserver::network::decode_header(encode(header).data()) == header);
}

TEST_CASE("a trainer of another job is refused with the difference", "[threads]") {
  Trial trial(1, 2);
  trial.settings.asynchronous = true;
  const std::array servers{trial.server(0), trial.server(1)};
  const auto refusal = [&](void (*change)(dist::ServerSettings&)) {
    dist::ServerSettings other = trial.settings;
    change(other);
    return described(pserver::connect_to_servers(other)->next());
  };
  CHECK_THAT(refusal([](auto& other) { other.trainers = 5, other.rank = 4; }),
             EndsWith("refused trainer 4: the number of trainers is 5 on the trainer, but 1 on the server"));
  CHECK_THAT(refusal([](auto& other) { other.servers.pop_back(); }),
             EndsWith("the number of servers is 1 on the trainer, but 2 on the server"));
  CHECK_THAT(refusal([](auto& other) { std::swap(other.servers[0], other.servers[1]); }),
             EndsWith("list the servers in the same order everywhere"));
  CHECK_THAT(refusal([](auto& other) { other.asynchronous = false; }),
             EndsWith("the job is synchronous on the trainer, but asynchronous on the server"));
  CHECK_THAT(refusal([](auto& other) { other.max_staleness = 3; }),
             EndsWith("max_staleness is 3 on the trainer, but unset on the server"));
  CHECK(can_talk(*trial.trainer(), *servers[0]));
}

TEST_CASE("another version of the protocol is named on both sides", "[threads]") {
  Trial trial;
  const std::string preamble = as_string(encode(Greeting{.version = 99})).substr(0, Greeting::preamble_bytes);
  SECTION("by a server") {
    auto server = trial.server();
    CHECK_THAT(access_answer(trial, preamble), ContainsSubstring("the protocol version is 99 on the trainer, but 2"));
    CHECK(can_talk(*trial.trainer(), *server));
  }
  SECTION("by a trainer") {
    trial.held[0].listen();
    auto trainer = trial.trainer();
    const PlainSocket server = trial.held[0].accept();
    server.write(preamble);
    CHECK_THAT(described(trainer->next()), ContainsSubstring("the protocol version is 2 on the trainer, but 99"));
  }
}

TEST_CASE("a second process with the same rank is refused", "[threads]") {
  Trial trial;
  auto server = trial.server();
  auto trainer = trial.trainer();
  REQUIRE(can_talk(*trainer, *server));
  auto second = trial.trainer();
  second->send(0, {1});
  CHECK_THAT(described(second->next()), ContainsSubstring("another process is already trainer 0"));
  CHECK(trial.logs("refused a connection from 127.0.0.1:"));
  CHECK(can_talk(*trainer, *server));
}

TEST_CASE("a refused trainer leaves nothing behind, and its rank is free", "[threads]") {
  Trial trial;
  CuttingProxy proxy(trial.port());
  auto server = trial.server();
  auto wrong = trial.trainer_behind(proxy);
  for (int i = 0; i < 50; ++i) wrong->send(0, {1, {}, payload_of(std::string(20000, 'x'))});
  REQUIRE(described(server->next()) == "message 1 from 0");
  const bool is_cut = GENERATE(false, true);
  proxy.blocked = is_cut;
  if (is_cut) REQUIRE(trial.logs("dropped the connection with trainer 0"));
  server->refuse(0, "another model");
  auto right = trial.trainer();
  CHECK(can_talk(*right, *server));
  proxy.blocked = false;
  CHECK_THAT(described(wrong->next()), EndsWith("refused trainer 0: another model"));
  CHECK(can_talk(*right, *server));
}

TEST_CASE("a restarted server binds at once, and is lost at once", "[threads]") {
  Trial trial;
  CuttingProxy proxy(trial.port());
  auto trainer = trial.trainer_behind(proxy);
  trial.settings.deadline = milliseconds(1000);
  auto server = trial.server();
  REQUIRE(can_talk(*trainer, *server));
  CHECK_THROWS_WITH(trial.server(), ContainsSubstring("server 0 cannot listen on 127.0.0.1:"));
  proxy.blocked = true;
  REQUIRE(trial.logs("dropped the connection with trainer 0"));
  server.reset();
  trial.settings.deadline = ample;
  server = trial.server();
  proxy.blocked = false;
  CHECK_THAT(described(trainer->next()), ContainsSubstring("the server has been restarted"));
  CHECK(can_talk(*trial.trainer(), *server));
}

TEST_CASE("strangers are dropped and logged", "[threads]") {
  Trial trial;
  trial.settings.token = GENERATE("", "secret");
  auto server = trial.server();
  auto trainer = trial.trainer();
  CHECK(access_answer(trial, "GET /\r\n").empty());
  CHECK(trial.logs("it does not speak Sampan's protocol"));
  Greeting beyond = access_greeting;
  beyond.trainer = 1;
  CHECK(access_answer(trial, as_string(encode(beyond))).empty());
  CHECK(trial.logs("out of range"));

  // They cannot pile up: the oldest make room.
  const std::vector<PlainSocket> silent(100);
  for (const PlainSocket& socket : silent) REQUIRE(socket.connect(trial.port()));
  CHECK(trial.logs("too many connections have yet to greet"));
  CHECK(silent.front().read_to_end().empty());
  CHECK(can_talk(*trainer, *server));
}

TEST_CASE("a stranger that says nothing is dropped after a while", "[threads]") {
  Trial trial;
  trial.settings.deadline = milliseconds(100);
  auto server = trial.server();
  CHECK(access_answer(trial, "SAMP").empty());
  CHECK(trial.logs("it did not greet in time"));
}

TEST_CASE("a garbled or oversized frame costs only its connection", "[threads]") {
  Trial trial;
  auto server = trial.server();
  const std::string greeting = as_string(encode(access_greeting));
  const auto is_dropped = [&](const FrameHeader& header, std::string_view why) {
    access_answer(trial, greeting + as_string(encode(header)));
    return trial.logs(why);
  };
  const std::size_t peak = memory_usage().peak;
  CHECK(is_dropped({FrameType{9}}, "unknown type 9"));
  CHECK(is_dropped({FrameType::message, true, 0, (1U << 30) + 1, 1}, "announces 1073741825 bytes"));
  CHECK(is_dropped({FrameType::goodbye, true, 0, 4097, 1}, "announces 4097 bytes"));
  CHECK(is_dropped({FrameType::message, true, 0, 1U << 30, 2}, "frame 2 follows frame 0"));
  CHECK(is_dropped({FrameType::heartbeat, false, 0, 0, 0, 5}, "acknowledges 5 frames"));
  CHECK(is_dropped({FrameType::heartbeat, false, 1}, "fields that do not belong"));
  CHECK(is_dropped({FrameType::dismissal}, "only a server dismisses"));
  CHECK(memory_usage().peak == peak);

  access_answer(trial, greeting + as_string(encode(FrameHeader{FrameType::message, false, 6, 0, 1})) +
                           as_string(encode(FrameHeader{FrameType::goodbye, false, 0, 0, 2})));
  CHECK(described(server->next()) == "message 6 from 0");
  CHECK(described(server->next()) == "0 left");
}

TEST_CASE("a token must be the same on both sides", "[threads]") {
  const auto [on_server, on_trainer, words] = GENERATE(table<std::string, std::string, std::string>({
      {"secret", "secreT", "the TLS handshake failed, as it does with a wrong token"},
      {"secret", "", "the server has a token, but the trainer has none"},
      {"", "secret", "the trainer has a token, but the server has none"},
  }));
  Trial trial;
  trial.settings.token = on_server;
  auto server = trial.server();
  trial.settings.token = on_trainer;
  CHECK_THAT(described(trial.trainer()->next()), ContainsSubstring(words) && ContainsSubstring("SAMPAN_JOB_TOKEN"));
  CHECK(trial.logs("a connection from 127.0.0.1:"));
  trial.settings.token = on_server;
  CHECK(can_talk(*trial.trainer(), *server));
}

TEST_CASE("a certificate is no substitute for the token", "[threads]") {
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
                                                           EVP_PKEY_free);
  const std::unique_ptr<X509, void (*)(X509*)> certificate(X509_new(), X509_free);
  X509_gmtime_adj(X509_getm_notBefore(certificate.get()), -60);
  X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 3600);
  X509_set_pubkey(certificate.get(), key.get());
  REQUIRE(X509_sign(certificate.get(), key.get(), nullptr) > 0);
  const std::unique_ptr<SSL_CTX, pserver::network::FreeOpenSsl> context(SSL_CTX_new(TLS_server_method()));
  const std::unique_ptr<SSL, pserver::network::FreeOpenSsl> tls(SSL_new(context.get()));
  REQUIRE(SSL_use_cert_and_key(tls.get(), certificate.get(), key.get(), nullptr, 1) == 1);

  Trial trial;
  trial.settings.token = "secret";
  trial.held[0].listen();
  auto trainer = trial.trainer();
  const PlainSocket socket = trial.held[0].accept();
  SSL_set_fd(tls.get(), socket.descriptor());
  CHECK(SSL_accept(tls.get()) != 1);
  ERR_clear_error();
  CHECK_THAT(described(trainer->next()), ContainsSubstring("certificate verify failed"));
}

TEST_CASE("a token hides what is sent", "[threads]") {
  Trial trial;
  trial.settings.token = GENERATE("", "the job's secret");
  CuttingProxy proxy(trial.port());
  auto server = trial.server();
  auto trainer = trial.trainer_behind(proxy);
  trainer->send(0, {1, {}, payload_of("private gradients")});
  CHECK(bytes_in(server->next().message.payload) == "private gradients");
  const std::string overheard = proxy.overheard();
  CHECK((overheard.find("private gradients") != std::string::npos) == trial.settings.token.empty());
  CHECK(overheard.find("the job's secret") == std::string::npos);
  // The extension psk_key_exchange_modes offers only psk_dhe_ke.
  if (!trial.settings.token.empty()) CHECK(overheard.find(access_from_hex("002d 0002 01 01")) != std::string::npos);
  trainer->close("");
}

TEST_CASE("plaintext stays on loopback unless it is allowed", "[threads]") {
  // The wildcard is not loopback, yet leads only to this test's own socket.
  Trial trial;
  trial.held[0].listen();
  trial.settings.servers[0].host = "0.0.0.0";
  const auto remedy = Matches(".*not loopback.*SAMPAN_JOB_TOKEN.*SAMPAN_ALLOW_PLAINTEXT=1");
  CHECK_THROWS_WITH(trial.server(), remedy);
  CHECK_THROWS_WITH(trial.trainer(), remedy);
  CHECK_FALSE(trial.held[0].is_readable());

  pserver::network::asio::io_context io;
  const auto is_permitted = [&](const char* host) {
    trial.settings.servers[0].host = host;
    try {
      return pserver::network::permitted_addresses(io, trial.settings).at(0).size() == 1;
    } catch (const ValueError&) {
      return false;
    }
  };
  for (const char* host : {"127.0.0.2", "::1", "::ffff:127.0.0.1"}) CHECK(is_permitted(host));
  for (const char* host : {"0.0.0.0", "::", "::ffff:0.0.0.0"}) CHECK_FALSE(is_permitted(host));
  trial.settings.allow_plaintext = true;
  CHECK(is_permitted("0.0.0.0"));
  trial.settings.allow_plaintext = false;
  trial.settings.token = "secret";
  CHECK(is_permitted("0.0.0.0"));
}

TEST_CASE("a server listens on its own address only, which may be a name", "[threads]") {
  Trial trial;
  trial.settings.token = GENERATE("", "secret");
  trial.settings.servers[0].host = GENERATE("127.0.0.2", "localhost");
  auto server = trial.server();
  if (trial.settings.servers[0].host == "127.0.0.2") CHECK_FALSE(PlainSocket().connect(trial.port()));
  CHECK(can_talk(*trial.trainer(), *server));
}

}  // namespace sampan::test::transport
