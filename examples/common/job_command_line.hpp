// The flags that choose a job, under the names of Paddle's benchmark scripts.
#pragma once

#include "common/command_line.hpp"
#include "common/job_flags.hpp"

namespace examples {

inline void add_job_flags(CLI::App& app, JobFlags& flags) {
  app.add_option("--update_method", flags.update_method,
                 "How processes share the steps; roles come from the environment")
      ->check(CLI::IsMember({"local", "pserver", "mpi", "nccl2"}))
      ->capture_default_str();
  add_switch(app, "--async_mode", flags.async_mode, "The servers apply each trainer's gradients as they come");
  add_switch(app, "--tolerate_lost_trainers", flags.tolerate_lost_trainers,
             "An asynchronous job goes on without a lost trainer and its share of the data");
  add_switch(app, "--for_model_ce", flags.for_model_ce,
             "Use the seed 111 and at most 120 --iterations unless given, and end with the loss and the speed");
}

/// Checks the flags against each other, and sets those that follow from them.
inline void settle_job_flags(const CLI::App& app, JobFlags& flags, bool trains) {
  const auto require = [](bool holds, const char* flag, const char* what) {
    if (!holds) throw CLI::ValidationError(flag, what);
  };
  require(trains || !flags.is_job(), "--update_method", "is for training");
  require(trains || !flags.for_model_ce, "--for_model_ce", "is for training");
  require(!flags.async_mode || flags.has_servers(), "--async_mode", "needs --update_method=pserver");
  require(!flags.tolerate_lost_trainers || flags.async_mode, "--tolerate_lost_trainers", "needs --async_mode");
  flags.names_method = app.count("--update_method") > 0 || !trains;
  flags.shares_threads = app.count("--threads") == 0;
  if (flags.update_method == "nccl2") {
    require(flags.use_gpu.value_or(true), "--update_method=nccl2", "is for GPUs; on CPUs, use mpi or pserver");
    flags.use_gpu = true;
  }
  if (flags.for_model_ce) {
    require(app.count("--seed") == 0, "--for_model_ce", "fixes the seed, so it takes no --seed");
    flags.seed = 111;
    flags.iterations = flags.iterations.value_or(120);
  }
}

}  // namespace examples
