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
/// or an empty one: the trainers' first. `shared` has the settings that are the same for all.
inline std::vector<std::string> run_job_threads(const dist::ServerSettings& shared,
                                                const std::function<void(const dist::ServerSettings&)>& serve,
                                                const std::function<void(dist::Job&)>& train) {
  const Index trainers = shared.trainers;
  const ReservedPort ports[2];
  std::vector<std::string> errors(static_cast<std::size_t>(trainers + 2));
  std::vector<std::thread> threads;
  for (Index i = 0; i < trainers + 2; ++i) {
    threads.emplace_back([&, i] {
      const detail::PrivateRandom random({.seed = static_cast<std::uint64_t>(i)});
      dist::ServerSettings settings = shared;
      settings.role = i < trainers ? dist::Role::trainer : dist::Role::server;
      settings.rank = i < trainers ? i : i - trainers;
      settings.servers = {ports[0].endpoint, ports[1].endpoint};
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

/// A synchronous job, whose trainers finish after `train`.
inline std::vector<std::string> run_server_threads(Index trainers,
                                                   const std::function<void(const dist::ServerSettings&)>& serve,
                                                   const std::function<void(dist::Job&)>& train) {
  return run_job_threads({.trainers = trainers}, serve, [&](dist::Job& job) {
    train(job);
    job.finish();
  });
}

}  // namespace sampan::test
