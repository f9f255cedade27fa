#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <sampan/dist/collective/socket_team.hpp>
#include <sampan/dist/collective/statement.hpp>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/thread_ranks.hpp"

namespace sampan::test {
namespace {

using detail::SocketLink;
using detail::SocketTeam;

constexpr std::chrono::milliseconds team_patience{60000};
constexpr std::chrono::milliseconds team_deadline{1500};

std::vector<std::string> team_gather(SocketTeam& team, const std::string& bytes) {
  team.start_gather(bytes);
  return team.gathered();
}

SocketLink team_link_to(const dist::Ranks& ranks) {
  const auto end = detail::WaitClock::now() + team_patience;
  SocketLink link;
  detail::poll_until([&] {
    link = SocketLink::connect(ranks.master.value_or(dist::Endpoint{.port = 0}), team_deadline);
    return link.is_open() || detail::WaitClock::now() > end;
  });
  return link;
}

void team_await_end_of(SocketLink& link) {
  const auto end = detail::WaitClock::now() + team_patience;
  detail::poll_until([&] {
    link.receive();
    if (detail::WaitClock::now() > end) throw std::logic_error("rank 0 has kept the connection");
    return link.has_ended();
  });
}

}  // namespace

TEST_CASE("the hosts of an NCCL job gather bytes of any length, whoever is late or intrudes", "[threads]") {
  std::vector<std::string> log;
  std::string refusal;
  const auto errors = run_thread_ranks(3, [&](const dist::Ranks& ranks) {
    if (ranks.rank == 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    SocketLink endless;
    if (ranks.rank == 2) {
      endless = team_link_to(ranks);
      endless.send(1, std::string(100000, 'x'));
      SocketLink stranger = team_link_to(ranks);
      stranger.send(7, "hello");
      team_await_end_of(stranger);
      SocketLink newer = team_link_to(ranks);
      newer.send(0x32436e61706d6153);
      team_await_end_of(newer);
      refusal = newer.take().value_or(SocketLink::Frame{}).bytes;
    }
    SocketTeam team(ranks, team_patience, {}, [&](std::string_view line) { log.emplace_back(line); });
    for (const std::size_t length : {0, 1, 3000000, 16384}) {
      const auto bytes_of = [&](Index rank) { return std::string(length * rank, static_cast<char>('a' + rank)); };
      if (team_gather(team, bytes_of(ranks.rank)) != std::vector{bytes_of(0), bytes_of(1), bytes_of(2)}) {
        throw std::logic_error("wrong bytes");
      }
    }
    team.close();
  });
  CHECK(errors == std::vector<std::string>(3));
  CHECK(log.size() >= 2);
  CHECK_THAT(refusal, ContainsSubstring("version 2"));
}

TEST_CASE("a busy host of an NCCL job is not taken for dead", "[threads]") {
  const auto errors = run_thread_ranks(2, [](const dist::Ranks& ranks) {
    SocketTeam team(ranks, team_deadline);
    if (ranks.rank == 0) std::this_thread::sleep_for(team_deadline * 3 / 2);
    team_gather(team, "");
    team.close();
  });
  CHECK(errors == std::vector<std::string>(2));
}

TEST_CASE("the hosts of an NCCL job name one that is silent, gone or absent", "[threads]") {
  const std::string fate = GENERATE("has been silent", "has failed or died", "has not come");
  const bool is_absent = fate == "has not come";
  std::atomic<int> alarms{0};
  const auto errors = run_thread_ranks(3, [&](const dist::Ranks& ranks) {
    if (ranks.rank != 2) {
      SocketTeam team(ranks, team_deadline, [&] { ++alarms; });
      team_gather(team, "");
    } else if (!is_absent) {
      SocketLink link = team_link_to(ranks);
      const std::array<std::uint64_t, 2> greeting{2, 3};
      link.send(0x31436e61706d6153, {reinterpret_cast<const char*>(greeting.data()), sizeof greeting});
      if (fate == "has been silent") team_await_end_of(link);
    }
  });
  for (const std::size_t rank : {0, 1}) CHECK_THAT(errors[rank], ContainsSubstring("rank 2 " + fate));
  CHECK(alarms == (is_absent ? 1 : 2));
}

TEST_CASE("the hosts of an NCCL job refuse a clash of ranks or sizes", "[threads]") {
  const bool clashes = GENERATE(true, false);
  const auto errors = run_thread_ranks(clashes ? 3 : 2, [&](dist::Ranks ranks) {
    if (ranks.rank == 2) ranks.rank = 1;
    if (ranks.rank == 1 && !clashes) ranks.size = 4;
    SocketTeam team(ranks, team_patience);
    team_gather(team, "");
  });
  for (const std::string& error : errors) {
    CHECK_THAT(error, ContainsSubstring(clashes ? "themselves for rank 1" : "have 4 ranks, and rank 0 to have 2"));
  }
  CHECK_THROWS_WITH(SocketTeam({.rank = 2, .size = 4, .local_rank = 0}, team_deadline),
                    ContainsSubstring("MASTER_ADDR"));
}

TEST_CASE("a rank's statement survives its encoding, and a cut one is refused") {
  const detail::Statement statement{.intent = detail::Intent::step,
                                    .subject = 3,
                                    .contribution = {2, 1, 5},
                                    .gradients = {detail::GradientKind::rows},
                                    .rows = {2, 4, 9}};
  const std::string bytes = statement.encoded();
  const detail::Statement read = detail::Statement::decoded(bytes);
  CHECK((read.subject == 3 && read.contribution.samples == 5 && read.rows == statement.rows));
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    CHECK_THROWS_AS(detail::Statement::decoded(bytes.substr(0, length)), JobError);
  }
}

}  // namespace sampan::test
