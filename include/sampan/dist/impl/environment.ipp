// The bodies of dist/environment.hpp.
#pragma once

#include <sampan/dist/environment.hpp>

namespace sampan::detail::environment {

enum class Launcher : std::uint8_t { paddle, torchrun, open_mpi, mpich, slurm };

/// What one launcher has set.
struct Family {
  Launcher launcher;
  Variable rank, size, local_rank;
};

/// Slurm also gives rank 0 and the whole task count to a batch script or an interactive shell, which is one process.
inline bool is_started_by_srun() {
  constexpr Index last_ordinary_step = 0xfffffff0;
  if (const Variable step = first_set({"SLURM_STEP_ID", "SLURM_STEPID"})) {
    return number_in(step.value, 0, last_ordinary_step).has_value();
  }
  return static_cast<bool>(first_set({"SLURM_STEP_NUM_TASKS", "SLURM_STEP_NODELIST"}));
}

/// Launchers nest, so the one that is usually innermost comes first.
inline std::vector<Family> families() {
  std::vector<Family> all{{Launcher::paddle, first_set({"PADDLE_TRAINER_ID", "PADDLE_GLOBAL_RANK"}),
                           first_set({"PADDLE_TRAINERS_NUM", "PADDLE_GLOBAL_SIZE", "TRAINERS"}),
                           first_set({"PADDLE_LOCAL_RANK", "PADDLE_RANK_IN_NODE"})},
                          {Launcher::torchrun, Variable("RANK"), Variable("WORLD_SIZE"), Variable("LOCAL_RANK")},
                          {Launcher::open_mpi, Variable("OMPI_COMM_WORLD_RANK"), Variable("OMPI_COMM_WORLD_SIZE"),
                           Variable("OMPI_COMM_WORLD_LOCAL_RANK")}};
  // srun can set the first two as well, and its own row then knows more.
  if (const Variable local_rank("MPI_LOCALRANKID"); local_rank || !is_started_by_srun()) {
    all.push_back({Launcher::mpich, Variable("PMI_RANK"), Variable("PMI_SIZE"), local_rank});
  }
  if (is_started_by_srun()) {
    all.push_back({Launcher::slurm, Variable("SLURM_PROCID"), first_set({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}),
                   Variable("SLURM_LOCALID")});
  }
  return all;
}

inline Index rank_below(const Variable& rank, const Variable& size, Index count) {
  const std::optional<Index> found = number_in(rank.value, 0, count - 1);
  if (!found) rank.refuse(text("a whole number from 0 to ", count - 1, ", since ", size.name, " is ", count));
  return *found;
}

/// Not the next port, which a second job's store often holds, nor one that Linux gives to outgoing connections.
inline std::uint16_t port_apart_from(std::uint16_t held) {
  return static_cast<std::uint16_t>((held / 10000 == 1 ? 20000 : 10000) + held % 10000);
}

inline std::optional<dist::Endpoint> master_for(Launcher launcher) {
  const Variable other_port("SAMPAN_MASTER_PORT");
  const std::uint16_t port = first_set({other_port.name, "MASTER_PORT"}).port_or(29500);
  const Variable paddles = first_set({"PADDLE_MASTER", "PADDLE_TRAINER_ENDPOINTS"});
  const Variable nodes = first_set({"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST"});
  dist::Endpoint master;
  if (launcher == Launcher::paddle && paddles) {
    master = endpoints_in(paddles, port).front();
  } else if (const Variable address("MASTER_ADDR"); address) {
    master = endpoint_in(address, address.value, port);
  } else if (launcher == Launcher::slurm && nodes) {
    master = {.host = first_node_in(nodes), .port = port};
  } else {
    return std::nullopt;
  }
  if (other_port) {
    master.port = port;
  } else if (launcher == Launcher::torchrun && Variable("TORCHELASTIC_USE_AGENT_STORE").value == "True") {
    master.port = port_apart_from(master.port);
  }
  return master;
}

inline bool is_this_machine(const std::optional<dist::Endpoint>& master) {
  return !master || master->host == "localhost" || master->host == "::1" || master->host.starts_with("127.");
}

inline constexpr Index most_of_a_role = 4096;

SAMPAN_BODY dist::Role role() {
  const Variable role("TRAINING_ROLE");
  const std::string word = lowered(role.value);
  if (word != "pserver" && word != "trainer") role.refuse("PSERVER or TRAINER in a job with parameter servers");
  return word == "pserver" ? dist::Role::server : dist::Role::trainer;
}

SAMPAN_BODY std::string token() { return Variable("SAMPAN_JOB_TOKEN").value; }

SAMPAN_BODY bool allows_plaintext() { return Variable("SAMPAN_ALLOW_PLAINTEXT").is_on(); }

SAMPAN_BODY Index launched_processes() {
  try {
    return dist::ranks_from_environment().size;
  } catch (const ValueError&) {
    return 1;
  }
}

inline std::vector<dist::Endpoint> servers_in(const Variable& list) {
  if (!list) list.refuse("the servers' hosts, such as 10.0.0.1,10.0.0.2 (or set PADDLE_PSERVERS_IP_PORT_LIST)");
  std::vector<dist::Endpoint> servers = endpoints_in(list, Variable("PADDLE_PORT").port_or(dist::Endpoint{}.port));
  if (std::ssize(servers) > most_of_a_role) list.refuse(text("a list of at most ", most_of_a_role, " servers"));
  for (const dist::Endpoint& server : servers) {
    if (std::ranges::count(servers, server) == 1) continue;
    fail<ValueError>(list.name, " has ", server, " twice; servers that share a host need ports of their own, as in ",
                     "PADDLE_PSERVERS_IP_PORT_LIST=host:6174,host:6175");
  }
  return servers;
}

inline Index server_rank(const Variable& list, const std::vector<dist::Endpoint>& servers) {
  const Variable address("POD_IP");
  if (!address) address.refuse(text("this server's host, as ", list.name, " has it"));
  const dist::Endpoint self = endpoint_in(address, address.value, Variable("PADDLE_PORT").port_or(0));
  const auto is_self = [&](const dist::Endpoint& server) {
    return server.host == self.host && (self.port == 0 || server.port == self.port);
  };
  const auto matches = std::ranges::count_if(servers, is_self);
  if (matches > 1)
    fail<ValueError>(list.name, " has several servers at ", self.host, "; set PADDLE_PORT to this one's");
  if (matches == 0) {
    fail<ValueError>(self.port == 0 ? text("POD_IP is ", self.host) : text("POD_IP and PADDLE_PORT give ", self),
                     ", which is not in ", list.name, " (", printable(list.value), "); spell it the same way in both");
  }
  return std::ranges::find_if(servers, is_self) - servers.begin();
}

inline Index trainer_count(const Variable& given) {
  if (!given) given.refuse("the number of trainers (or set PADDLE_TRAINERS_NUM)");
  const Index count = given.number(1, most_of_a_role);
  if (const Variable other("PADDLE_TRAINERS_NUM"); other && other.number(1, most_of_a_role) != count) {
    fail<ValueError>(given.name, " is ", count, ", but ", other.name, " is ", other.value, "; unset one of them");
  }
  return count;
}

}  // namespace sampan::detail::environment

namespace sampan::dist {

SAMPAN_BODY std::chrono::milliseconds deadline_from_environment() {
  // Decades, and yet a clock that counts nanoseconds can add it.
  constexpr Index longest = 1'000'000'000'000;
  const detail::environment::Variable deadline("FLAGS_rpc_deadline");
  if (!deadline) return ServerSettings{}.deadline;
  const std::optional<Index> count = detail::environment::number_in(deadline.value, 1, longest);
  if (!count) deadline.refuse(detail::text("a whole number of milliseconds from 1 to ", longest));
  return std::chrono::milliseconds(*count);
}

SAMPAN_BODY Ranks ranks_from_environment() {
  namespace environment = detail::environment;
  constexpr Index most_ranks = Index{1} << 24;
  const std::vector<environment::Family> families = environment::families();
  for (const auto& [launcher, rank, size, local_rank] : families) {
    if (!rank) continue;
    if (!size) size.refuse(detail::text("the number of processes, since ", rank.name, " is set"));
    Ranks ranks{.size = size.number(1, most_ranks), .master = environment::master_for(launcher)};
    ranks.rank = environment::rank_below(rank, size, ranks.size);
    if (environment::is_this_machine(ranks.master)) ranks.local_rank = ranks.rank;
    if (local_rank) ranks.local_rank = environment::rank_below(local_rank, size, ranks.size);
    return ranks;
  }
  // With parameter servers, a server has no such rank, and a trainer's is 0 by default.
  if (const environment::Variable& size = families.front().size; size && environment::Variable("TRAINING_ROLE")) {
    return {.size = size.number(1, most_ranks)};
  }
  // Or each process of the job would train alone, with no sign of it.
  for (const environment::Family& family : families) {
    if (!family.size || family.size.number(1, most_ranks) == 1) continue;
    family.rank.refuse(detail::text("this process's rank, since ", family.size.name, " is ", family.size.value));
  }
  return {};
}

SAMPAN_BODY std::vector<int> gpus_from_environment(int visible) {
  namespace environment = detail::environment;
  const environment::Variable selected("FLAGS_selected_gpus");
  std::vector<int> gpus;
  // A scheduler may show each process only its own GPU.
  if (visible < 2) return gpus;
  for (std::string_view rest = selected.value; !rest.empty();) {
    const std::string_view item = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), item.size() + 1));
    const std::optional<Index> gpu = environment::number_in(environment::without_spaces(item), 0, visible - 1);
    if (!gpu || std::ranges::count(gpus, *gpu) > 0) {
      selected.refuse(detail::text("a list of different numbers from 0 to ", visible - 1, ", since this process sees ",
                                   visible, " GPUs"));
    }
    gpus.push_back(static_cast<int>(*gpu));
  }
  return gpus;
}

SAMPAN_BODY ServerSettings server_settings_from_environment() {
  namespace environment = detail::environment;
  const environment::Variable list = environment::first_set({"PADDLE_PSERVERS", "PADDLE_PSERVERS_IP_PORT_LIST"});
  const environment::Variable trainers = environment::first_set({"TRAINERS", "PADDLE_TRAINERS_NUM"});
  ServerSettings settings{.role = environment::role()};
  settings.servers = environment::servers_in(list);
  if (const environment::Variable other("PADDLE_PSERVERS_IP_PORT_LIST");
      other && environment::servers_in(other) != settings.servers) {
    detail::fail<ValueError>(list.name, " and ", other.name, " name different servers; unset one of them");
  }
  settings.trainers = environment::trainer_count(trainers);
  if (settings.role == Role::server) {
    settings.rank = environment::server_rank(list, settings.servers);
  } else {
    for (const environment::Family& family : environment::families()) {
      if (!family.rank) continue;
      settings.rank = environment::rank_below(family.rank, trainers, settings.trainers);
      break;
    }
  }
  settings.deadline = deadline_from_environment();
  settings.token = environment::token();
  settings.allow_plaintext = environment::allows_plaintext();
  return settings;
}

}  // namespace sampan::dist
