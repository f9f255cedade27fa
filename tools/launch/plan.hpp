// The processes of a job, and the variables that tell each its part.
#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "options.hpp"
#include "system.hpp"

namespace launch {

/// What an outer launcher or an earlier job can have left. No process inherits these.
inline constexpr std::array placing_variables{
    // Parameter servers
    "TRAINING_ROLE", "TRAINERS", "POD_IP", "PADDLE_PORT", "PADDLE_PSERVERS", "PADDLE_PSERVERS_IP_PORT_LIST",
    // Paddle's ranks
    "PADDLE_TRAINER_ID", "PADDLE_GLOBAL_RANK", "PADDLE_TRAINERS_NUM", "PADDLE_GLOBAL_SIZE", "PADDLE_LOCAL_RANK",
    "PADDLE_RANK_IN_NODE", "PADDLE_MASTER", "PADDLE_TRAINER_ENDPOINTS", "PADDLE_CURRENT_ENDPOINT",
    // torchrun's
    "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "SAMPAN_MASTER_PORT",
    "TORCHELASTIC_USE_AGENT_STORE",
    // Open MPI's, MPICH's and Slurm's
    "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "PMI_RANK", "PMI_SIZE",
    "MPI_LOCALRANKID", "SLURM_PROCID", "SLURM_LOCALID"};

/// A free loopback port. It stays bound, so that the system gives it to no other program or outgoing connection; a
/// listener that sets SO_REUSEADDR can still take it.
class ReservedPort {
 public:
  ReservedPort() : socket_(checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot make a socket")) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int on = 1;
    checked(::bind(socket_.get(), generic, size), "cannot find a free port on 127.0.0.1");
    checked(::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "cannot share a port");
    checked(::getsockname(socket_.get(), generic, &size), "cannot read a port's number");
    number_ = std::to_string(ntohs(address.sin_port));
  }

  const std::string& number() const { return number_; }

 private:
  Descriptor socket_;
  std::string number_;
};

/// The inherited SAMPAN_JOB_TOKEN, or else a new secret, so that no other user of the machine can join the job.
inline std::string job_token() {
  const char* const given = std::getenv("SAMPAN_JOB_TOKEN");  // NOLINT(concurrency-mt-unsafe)
  std::string token = given != nullptr ? given : "";
  if (token.find_first_not_of(" \t\r\n") != std::string::npos) return token;
  std::array<unsigned char, 32> secret{};
  checked(::getentropy(secret.data(), secret.size()), "cannot make a token");
  constexpr std::string_view digits = "0123456789abcdef";
  token.clear();
  for (const unsigned char byte : secret) token += {digits[byte / 16], digits[byte % 16]};
  return token;
}

struct Part {
  bool is_server;
  std::string name;
  std::vector<std::pair<std::string, std::string>> variables;
};

struct Plan {
  std::vector<ReservedPort> ports;
  std::vector<Part> parts;
};

inline Plan plan_for(const Options& options) {
  const std::string host = "127.0.0.1";
  const std::string trainers = std::to_string(options.trainers);
  const std::string token = job_token();
  Plan plan;
  plan.ports.resize(options.servers > 0 ? options.servers : 1);
  std::string addresses;
  for (const ReservedPort& port : plan.ports) {
    addresses.append(addresses.empty() ? "" : ",").append(host).append(":").append(port.number());
  }

  const auto add = [&](bool is_server, int rank, decltype(Part::variables) variables) {
    variables.emplace_back("PADDLE_TRAINERS_NUM", trainers);
    variables.emplace_back("SAMPAN_JOB_TOKEN", token);
    if (options.servers > 0) {
      variables.insert(variables.end(), {{"TRAINING_ROLE", is_server ? "PSERVER" : "TRAINER"},
                                         {"TRAINERS", trainers},
                                         {"PADDLE_PSERVERS_IP_PORT_LIST", addresses}});
    } else {
      variables.insert(variables.end(), {{"RANK", std::to_string(rank)},
                                         {"WORLD_SIZE", trainers},
                                         {"MASTER_ADDR", host},
                                         {"MASTER_PORT", plan.ports[0].number()},
                                         {"PADDLE_MASTER", addresses}});
    }
    plan.parts.push_back({is_server, (is_server ? "server " : "trainer ") + std::to_string(rank), variables});
  };
  for (int rank = 0; rank < options.servers; ++rank) {
    add(true, rank, {{"POD_IP", host}, {"PADDLE_PORT", plan.ports[rank].number()}});
  }
  for (int rank = 0; rank < options.trainers; ++rank) {
    const std::string number = std::to_string(rank);
    add(false, rank, {{"PADDLE_TRAINER_ID", number}, {"PADDLE_LOCAL_RANK", number}, {"LOCAL_RANK", number}});
  }
  return plan;
}

}  // namespace launch
