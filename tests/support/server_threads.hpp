// A job with parameter servers whose processes are threads of one test. It keeps Asio out of that test.
#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "support/job_cases.hpp"
#include "support/thread_ranks.hpp"

namespace sampan::test {

/// Runs two servers and the trainers, each with a random stream of its own. Gives the message of what each has thrown,
/// or an empty one: the trainers' first.
inline std::vector<std::string> run_server_threads(Index trainers,
                                                   const std::function<void(const dist::ServerSettings&)>& serve,
                                                   const std::function<void(dist::Job&)>& train) {
  const ReservedPort ports[2];
  std::vector<std::string> errors(static_cast<std::size_t>(trainers + 2));
  std::vector<std::thread> threads;
  for (Index i = 0; i < trainers + 2; ++i) {
    threads.emplace_back([&, i] {
      const detail::PrivateRandom random({.seed = static_cast<std::uint64_t>(i)});
      const dist::ServerSettings settings{.role = i < trainers ? dist::Role::trainer : dist::Role::server,
                                          .rank = i < trainers ? i : i - trainers,
                                          .trainers = trainers,
                                          .servers = {ports[0].endpoint, ports[1].endpoint}};
      try {
        i < trainers ? train(*server_job(settings)) : serve(settings);
      } catch (const std::exception& error) {
        errors[static_cast<std::size_t>(i)] = error.what();
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

}  // namespace sampan::test
