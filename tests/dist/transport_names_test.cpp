// Names whose addresses change. This file's getaddrinfo answers for one name, and passes the others on.
#include <dlfcn.h>
#include <netdb.h>

#include <atomic>
#include <future>
#include <string_view>

#include "support/catch.hpp"
#include "transport_trial.hpp"

namespace {

constexpr const char* changing_name = "server.sampan.test";
/// Null while the name has none.
std::atomic<const char*> changing_address = nullptr;
std::atomic<int> changing_look_ups = 0;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" int getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** results) {
  if (host != nullptr && std::string_view(host) == changing_name) {
    host = changing_address;
    ++changing_look_ups;
    if (host == nullptr) return EAI_NONAME;
  }
  // A sanitizer must see the call.
  void* next = ::dlsym(RTLD_DEFAULT, "__interceptor_getaddrinfo");
  if (next == nullptr) next = ::dlsym(RTLD_NEXT, "getaddrinfo");
  return reinterpret_cast<decltype(&getaddrinfo)>(next)(host, service, hints, results);
}

namespace sampan::test::transport {

TEST_CASE("a trainer looks a name up again after its address has failed", "[threads]") {
  Trial trial;
  trial.settings.token = GENERATE("", "secret");
  trial.settings.deadline = milliseconds(4000);
  auto server = trial.server();
  trial.settings.servers[0].host = changing_name;
  changing_address = "127.0.0.2";
  changing_look_ups = 0;
  auto trainer = trial.trainer();
  REQUIRE(eventually([] { return changing_look_ups > 0; }));
  changing_address = "127.0.0.1";
  CHECK(can_talk(*trainer, *server));
}

TEST_CASE("a trainer keeps an address while the name server fails", "[threads]") {
  Trial trial;
  trial.settings.deadline = milliseconds(4000);
  trial.settings.servers[0].host = changing_name;
  changing_address = "127.0.0.1";
  auto trainer = trial.trainer();
  changing_address = nullptr;
  changing_look_ups = 0;
  REQUIRE(eventually([] { return changing_look_ups > 0; }));
  trial.settings.servers[0].host = "127.0.0.1";
  auto server = trial.server();
  CHECK(can_talk(*trainer, *server));
}

TEST_CASE("a server waits for its own name to have an address", "[threads]") {
  Trial trial;
  trial.settings.token = "secret";
  trial.settings.servers[0].host = changing_name;
  changing_address = nullptr;
  SECTION("which comes") {
    auto starting = std::async(std::launch::async, [&] { return trial.server(); });
    CHECK(trial.logs("looks the name up again"));
    changing_address = "127.0.0.1";
    auto server = starting.get();
    CHECK(can_talk(*trial.trainer(), *server));
  }
  SECTION("until the deadline") {
    trial.settings.deadline = milliseconds(50);
    CHECK_THROWS_WITH(trial.server(), ContainsSubstring("the name has no address"));
  }
  SECTION("or until it is told to stop") {
    trial.settings.deadline = std::chrono::hours(1);
    trial.settings.should_stop = [] { return true; };
    CHECK_THROWS_WITH(trial.server(), ContainsSubstring("the name has no address"));
  }
}

}  // namespace sampan::test::transport
