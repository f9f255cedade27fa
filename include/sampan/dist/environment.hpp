// A process's place in a job, from the variables that launchers set.
#pragma once
#include <sampan/core/begin_header.inc>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <sampan/dist/environment/addresses.hpp>
#include <sampan/dist/environment/variable.hpp>
#include <sampan/dist/server_settings.hpp>
#include <string>
#include <vector>

namespace sampan {
namespace dist {

/// A process's place in a collective job.
struct Ranks {
  Index rank = 0;
  Index size = 1;
  Index local_rank = 0;  ///< among the processes of this machine
  /// Where the others can meet rank 0, if the launcher says.
  std::optional<Endpoint> master = std::nullopt;
};

}  // namespace dist

namespace detail::environment {

dist::Role role();
std::string token();
bool allows_plaintext();

/// How many processes a launcher has started. Stray variables that make no sense are no launcher's.
Index launched_processes();

}  // namespace detail::environment

namespace dist {

/// FLAGS_rpc_deadline, which is in milliseconds; three minutes if it is not set.
std::chrono::milliseconds deadline_from_environment();

/// From the first of Paddle's launcher, torchrun, Open MPI, MPICH and Slurm that has given this process a rank. Without
/// one it is rank 0 of 1. Throws a ValueError that names the variable.
Ranks ranks_from_environment();

/// The GPUs that FLAGS_selected_gpus gives this process, among the `visible` ones. It is empty if the variable is not
/// set, or if there is no choice. Throws a ValueError that names the variable.
std::vector<int> gpus_from_environment(int visible);

/// From TRAINING_ROLE, PADDLE_PSERVERS, PADDLE_PORT, POD_IP, TRAINERS, PADDLE_TRAINER_ID and their like. The program
/// itself sets `asynchronous` and what goes with it, and `log`. Throws a ValueError that names the variable.
ServerSettings server_settings_from_environment();

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/environment.ipp>
#endif

#include <sampan/core/end_header.inc>
