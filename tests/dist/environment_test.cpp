#include <unistd.h>

#include <array>
#include <cstdlib>
#include <map>
#include <random>
#include <sampan/dist/environment.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace {

using namespace sampan;
using EnvVariables = std::map<std::string, std::string>;

/// Calls `read` while the process has these variables and no others.
template <class Result>
Result env_read(Result (*read)(), const EnvVariables& variables) {
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto& [name, value] : variables) entries.push_back(detail::text(name, "=", value));
  std::vector<char*> pointers(entries.size() + 1);
  for (std::size_t i = 0; i < entries.size(); ++i) pointers[i] = entries[i].data();
  struct Restorer {
    char** usual = environ;
    ~Restorer() { environ = usual; }
  } const restorer;
  environ = pointers.data();
  return read();
}

EnvVariables env_joined(EnvVariables winners, const EnvVariables& others) {
  winners.insert(others.begin(), others.end());
  return winners;
}

/// A trainer of a sound job, with some changes.
dist::ServerSettings env_settings(const EnvVariables& changes) {
  const EnvVariables sound{{"TRAINING_ROLE", "TRAINER"}, {"PADDLE_PSERVERS", "10.0.0.1,10.0.0.2"}, {"TRAINERS", "4"}};
  return env_read(dist::server_settings_from_environment, env_joined(changes, sound));
}

std::string env_ranks(const EnvVariables& variables) {
  const auto [rank, size, local_rank, master] = env_read(dist::ranks_from_environment, variables);
  return detail::text(rank, " of ", size, ", local ", local_rank, master ? ", at " + master->to_string() : "");
}

template <class Read>
std::string env_refusal(const Read& read, const EnvVariables& variables) {
  try {
    read(variables);
  } catch (const ValueError& error) {
    return error.what();
  }
  return "accepted";
}

const EnvVariables env_srun{{"SLURM_PROCID", "5"},
                            {"SLURM_NTASKS", "16"},
                            {"SLURM_LOCALID", "1"},
                            {"SLURM_STEP_ID", "0"},
                            {"SLURM_STEP_NUM_TASKS", "8"},
                            {"SLURM_STEP_NODELIST", "gpu[08-09]"},
                            {"SLURM_JOB_NODELIST", "gpu[01-09]"}};
const EnvVariables env_mpirun{
    {"OMPI_COMM_WORLD_RANK", "3"}, {"OMPI_COMM_WORLD_SIZE", "6"}, {"OMPI_COMM_WORLD_LOCAL_RANK", "0"}};

}  // namespace

TEST_CASE("FLAGS_selected_gpus names GPUs among those that are visible") {
  const auto of_four = [](const EnvVariables& variables) {
    return env_read(
        +[] { return dist::gpus_from_environment(4); }, variables);
  };
  CHECK(of_four({}).empty());
  CHECK(of_four({{"FLAGS_selected_gpus", "3"}}) == std::vector{3});
  CHECK(of_four({{"FLAGS_selected_gpus", "2, 0,"}}) == std::vector{2, 0});
  CHECK(env_read(+[] { return dist::gpus_from_environment(1); }, {{"FLAGS_selected_gpus", "3"}}).empty());
  for (const char* wrong : {"4", "-1", "1,1", "gpu0", "1,,2"}) {
    CHECK_THAT(env_refusal(of_four, {{"FLAGS_selected_gpus", wrong}}),
               ContainsSubstring("FLAGS_selected_gpus must be a list of different numbers from 0 to 3"));
  }
}

TEST_CASE("Paddle's variables give servers and trainers their settings") {
  const dist::ServerSettings usual = env_settings({});
  CHECK(usual.role == dist::Role::trainer);
  CHECK(usual.rank == 0);
  CHECK(usual.trainers == 4);
  CHECK(usual.servers == std::vector<dist::Endpoint>{{"10.0.0.1", 6174}, {"10.0.0.2", 6174}});
  CHECK(usual.deadline.count() == 180000);
  CHECK(usual.token.empty());
  CHECK(!usual.allow_plaintext);

  const dist::ServerSettings server = env_settings({{"TRAINING_ROLE", " pserver\r"},
                                                    {"PADDLE_PSERVERS", " Node1 , node2,"},
                                                    {"PADDLE_PORT", "7000 "},
                                                    {"POD_IP", "NODE2"},
                                                    {"PADDLE_TRAINER_ID", "9"},
                                                    {"FLAGS_rpc_deadline", "3000000"},
                                                    {"SAMPAN_JOB_TOKEN", "a secret\n"},
                                                    {"SAMPAN_ALLOW_PLAINTEXT", "True"}});
  CHECK(server.role == dist::Role::server);
  CHECK(server.rank == 1);
  CHECK(server.servers == std::vector<dist::Endpoint>{{"node1", 7000}, {"node2", 7000}});
  CHECK(server.deadline == std::chrono::minutes(50));
  CHECK(server.token == "a secret");
  CHECK(server.allow_plaintext);

  CHECK(env_settings({{"PADDLE_TRAINER_ID", "3"}}).rank == 3);
  CHECK(env_settings({{"TRAINERS", ""}, {"PADDLE_TRAINERS_NUM", "2"}}).trainers == 2);
  CHECK(env_settings(env_mpirun).rank == 3);
  CHECK(env_settings(env_joined({{"PADDLE_TRAINER_ID", "1"}}, env_mpirun)).rank == 1);
}

TEST_CASE("each server finds itself in any list of hosts and ports") {
  const std::array<const char*, 4> hosts{"127.0.0.1", "node-1.example", "::1", "fe80::2%eth0"};
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<dist::Endpoint> servers(1 + random() % 6);
    std::string list;
    for (std::size_t i = 0; i < servers.size(); ++i) {
      servers[i] = {hosts[random() % hosts.size()], static_cast<std::uint16_t>(1 + i * 10000 + random() % 10000)};
      list += detail::text(i == 0 ? "" : ",", std::string(random() % 2, ' '), servers[i]);
    }
    const std::size_t self = random() % servers.size();
    const dist::ServerSettings found = env_settings({{"TRAINING_ROLE", "PSERVER"},
                                                     {"PADDLE_PSERVERS", ""},
                                                     {"PADDLE_PSERVERS_IP_PORT_LIST", list},
                                                     {"POD_IP", servers[self].host},
                                                     {"PADDLE_PORT", std::to_string(servers[self].port)}});
    REQUIRE(found.servers == servers);
    REQUIRE(found.rank == static_cast<Index>(self));
  }
}

TEST_CASE("a wrong variable of a job with servers is named") {
  const std::map<std::string, std::vector<std::string>> wrong{
      {"TRAINING_ROLE", {"", "WORKER"}},
      {"PADDLE_PSERVERS", {"", ",", "a,A", "a b", "a:0", "a:65536", "a:", ":1", "[::1", "[::1]x", "tcp://a"}},
      {"PADDLE_PSERVERS_IP_PORT_LIST", {"10.0.0.1:6174"}},
      {"PADDLE_PORT", {"0", "65536", "http"}},
      {"TRAINERS", {"", "0", "4097", "2.5", "99999999999999999999"}},
      {"PADDLE_TRAINERS_NUM", {"3"}},
      {"PADDLE_TRAINER_ID", {"-1", "4", "one"}},
      {"RANK", {"4"}},
      {"FLAGS_rpc_deadline", {"0", "-1", "3s", "9223372036854775807"}},
      {"SAMPAN_ALLOW_PLAINTEXT", {"maybe"}}};
  for (const auto& [name, values] : wrong) {
    for (const std::string& value : values) {
      INFO(value);
      CHECK_THAT(env_refusal(env_settings, {{name, value}}), ContainsSubstring(name));
    }
  }
  const auto server_refusal = [](const EnvVariables& changes) {
    return env_refusal(env_settings, env_joined(changes, {{"TRAINING_ROLE", "PSERVER"}}));
  };
  CHECK_THAT(server_refusal({}), StartsWith("POD_IP must be"));
  CHECK_THAT(server_refusal({{"POD_IP", "10.0.0.3"}}),
             StartsWith("POD_IP is 10.0.0.3, which is not in PADDLE_PSERVERS"));
  CHECK_THAT(server_refusal({{"POD_IP", "a"}, {"PADDLE_PSERVERS", "a:1,a:2"}}), ContainsSubstring("set PADDLE_PORT"));
  CHECK_THAT(server_refusal({{"TRAINERS", "\x1b[2J"}}), EndsWith("'\\x1b[2J'"));
}

TEST_CASE("MPICH's ranks count inside a Slurm step, unless srun itself has set them") {
  const EnvVariables pmi{{"PMI_RANK", "2"}, {"PMI_SIZE", "3"}};
  const EnvVariables mpiexec = env_joined({{"MPI_LOCALRANKID", "0"}}, pmi);
  CHECK(env_ranks(pmi) == "2 of 3, local 2");
  CHECK(env_ranks(mpiexec) == "2 of 3, local 0");
  CHECK(env_ranks(env_joined(mpiexec, env_srun)) == "2 of 3, local 0");
  CHECK(env_ranks(env_joined(pmi, env_srun)) == env_ranks(env_srun));
}

TEST_CASE("a job keeps off the port that torchrun's store holds") {
  const auto under_torchrun = [](const char* holds, const EnvVariables& more) {
    return env_ranks(env_joined(
        more, {{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "h"}, {"TORCHELASTIC_USE_AGENT_STORE", holds}}));
  };
  CHECK_THAT(under_torchrun("False", {{"MASTER_PORT", "29500"}}), EndsWith("h:29500"));
  CHECK_THAT(under_torchrun("True", {{"MASTER_PORT", "29500"}}), EndsWith("h:19500"));
  CHECK_THAT(under_torchrun("True", {{"MASTER_PORT", "12355"}}), EndsWith("h:22355"));
  CHECK_THAT(under_torchrun("True", {{"MASTER_PORT", "65535"}}), EndsWith("h:15535"));
  CHECK_THAT(under_torchrun("True", {{"MASTER_PORT", "29500"}, {"SAMPAN_MASTER_PORT", "7"}}), EndsWith("h:7"));
}

TEST_CASE("rank and size come from the innermost launcher") {
  EnvVariables nested;
  CHECK(env_ranks(nested) == "0 of 1, local 0");
  nested = env_srun;
  CHECK(env_ranks(nested) == "5 of 8, local 1, at gpu08:29500");
  nested = env_joined(env_mpirun, nested);
  CHECK(env_ranks(nested) == "3 of 6, local 0");
  nested = env_joined({{"MASTER_ADDR", "head"}, {"MASTER_PORT", "1234"}, {"WORLD_SIZE", "4"}}, nested);
  CHECK(env_ranks(nested) == "3 of 6, local 0, at head:1234");
  nested = env_joined({{"RANK", "2"}, {"LOCAL_RANK", "1"}}, nested);
  CHECK(env_ranks(nested) == "2 of 4, local 1, at head:1234");
  nested = env_joined({{"PADDLE_TRAINER_ID", "1"}, {"PADDLE_TRAINERS_NUM", "2"}, {"PADDLE_MASTER", "p:9"}}, nested);
  CHECK(env_ranks(nested) == "1 of 2, local 0, at p:9");
  CHECK(env_ranks(env_joined({{"SAMPAN_MASTER_PORT", "10"}}, nested)) == "1 of 2, local 0, at p:10");

  CHECK(env_ranks({{"RANK", "1"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "::1"}}) == "1 of 2, local 1, at [::1]:29500");
  CHECK(env_ranks({{"TRAINING_ROLE", "PSERVER"}, {"TRAINERS", "4"}}) == "0 of 4, local 0");
  CHECK_THAT(env_refusal(env_ranks, env_joined({{"RANK", "1"}}, env_mpirun)), StartsWith("WORLD_SIZE must be"));
  CHECK_THAT(env_refusal(env_ranks, {{"WORLD_SIZE", "2"}}), StartsWith("RANK must be"));
  CHECK_THAT(env_refusal(env_ranks, {{"RANK", "2"}, {"WORLD_SIZE", "2"}}), EndsWith("WORLD_SIZE is 2, but it is '2'"));
}

TEST_CASE("Slurm's batch script is one process, and rank 0 is on the first node of the list") {
  const EnvVariables batch{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "16"}, {"SLURM_JOB_NODELIST", "gpu[01-09]"}};
  CHECK(env_ranks(batch) == "0 of 1, local 0");
  CHECK(env_ranks(env_joined({{"SLURM_STEP_ID", "4294967290"}}, batch)) == "0 of 1, local 0");

  const EnvVariables first_nodes{
      {"one", "one"}, {"a,b[1-2]", "a"}, {"n[007,9-12],m", "n007"}, {"r[1-2]-n[3,5].lan", "r1-n3.lan"}};
  for (const auto& [list, first] : first_nodes) {
    CHECK_THAT(env_ranks(env_joined({{"SLURM_STEP_NODELIST", list}}, env_srun)), EndsWith(" " + first + ":29500"));
  }
  for (const char* const list : {"n[1-2", "n[]", "n[a-b]", ",n", "n]", "n["}) {
    CHECK_THAT(env_refusal(env_ranks, env_joined({{"SLURM_STEP_NODELIST", list}}, env_srun)),
               StartsWith("SLURM_STEP_NODELIST must be"));
  }
}
