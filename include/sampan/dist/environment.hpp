// A process's place in a job, from the variables that launchers set. It needs neither Asio nor MPI.
// Spaces around a value are ignored, as is the case of a role or a host, and an empty variable counts as not set.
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

/// How long a peer can be silent or take to come: FLAGS_rpc_deadline, which is in milliseconds, or three minutes.
std::chrono::milliseconds deadline_from_environment();

/// From the first of Paddle's launcher, torchrun, Open MPI, MPICH and Slurm that has given this process a rank. Without
/// one it is rank 0 of 1. Throws a ValueError that names the variable.
///
/// All three numbers come from that launcher. Its rank, size and local rank are in:
/// - Paddle's, and sampan_launch: PADDLE_TRAINER_ID or PADDLE_GLOBAL_RANK; PADDLE_TRAINERS_NUM, PADDLE_GLOBAL_SIZE or
///   TRAINERS; PADDLE_LOCAL_RANK or PADDLE_RANK_IN_NODE.
/// - torchrun: RANK; WORLD_SIZE; LOCAL_RANK.
/// - Open MPI: OMPI_COMM_WORLD_RANK; OMPI_COMM_WORLD_SIZE; OMPI_COMM_WORLD_LOCAL_RANK.
/// - MPICH: PMI_RANK; PMI_SIZE; MPI_LOCALRANKID. Under srun, they count only if the last is set.
/// - srun: SLURM_PROCID; SLURM_STEP_NUM_TASKS or SLURM_NTASKS; SLURM_LOCALID.
///
/// A missing local rank is the rank if `master` is empty or loopback, and otherwise 0. `master` is the first of these:
/// 1. Under Paddle's launcher, PADDLE_MASTER or the first of PADDLE_TRAINER_ENDPOINTS.
/// 2. MASTER_ADDR.
/// 3. Under srun, the first node of SLURM_STEP_NODELIST or SLURM_JOB_NODELIST.
///
/// Its port, where none is given, is MASTER_PORT or 29500. If torchrun's own store holds that, as
/// TORCHELASTIC_USE_AGENT_STORE shows, it is the one from 10000 to 19999 with the same last four digits, or from 20000
/// on if that is the same one. SAMPAN_MASTER_PORT overrides any, for when a firewall or Paddle's store is in the way.
///
/// A program that a Slurm script runs without srun is a job of one. To start an NcclJob on two machines:
/// ```sh
/// export SAMPAN_JOB_TOKEN=$(openssl rand -hex 32)
/// mpirun -n 8 --host a:4,b:4 --bind-to none -x MASTER_ADDR=10.0.0.1 -x SAMPAN_JOB_TOKEN ./train
/// # Or, with --mpi=pmix too for an MpiJob:
/// srun --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 --kill-on-bad-exit ./train
/// ```
/// On one machine, `torchrun --nproc-per-node=4 --no-python ./train` and `mpiexec.hydra -n 4 ./train` work too.
Ranks ranks_from_environment();

/// The GPUs that FLAGS_selected_gpus gives this process, among the `visible` ones. From a list such as `2,3`, an
/// NcclJob's local ranks take one each, in turn. It is empty if the variable is not set, or if there is no choice.
/// Throws a ValueError that names the variable.
std::vector<int> gpus_from_environment(int visible);

/// From the variables below. The program itself sets `asynchronous` and what goes with it, `log` and `should_stop`.
/// Throws a ValueError that names the variable, also if two names of one setting disagree.
///
/// - TRAINING_ROLE: PSERVER or TRAINER. Required.
/// - PADDLE_PSERVERS or PADDLE_PSERVERS_IP_PORT_LIST: the servers, between commas, each as `host`, `host:port` or
///   `[fd00::1]:port`. Required.
/// - PADDLE_PORT: the port of entries that have none, and a server's own. By default 6174.
/// - POD_IP: a server's own host, spelt as in the list. Required on a server.
/// - TRAINERS or PADDLE_TRAINERS_NUM: the number of trainers. Required.
/// - PADDLE_TRAINER_ID: a trainer's rank. By default that from a launcher of ranks_from_environment(), or else 0. So
///   torchrun, mpiexec or srun can start the trainers.
/// - FLAGS_rpc_deadline: the deadline in milliseconds.
/// - SAMPAN_JOB_TOKEN: the token. Without one, SAMPAN_ALLOW_PLAINTEXT=1 lets the job leave loopback.
///
/// A Slurm script for a server and four trainers on each of two nodes:
/// ```sh
/// #!/bin/bash
/// #SBATCH --nodes=2 --ntasks-per-node=5
/// export PADDLE_PSERVERS=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | paste -sd,)
/// export TRAINERS=8 SAMPAN_JOB_TOKEN=$(openssl rand -hex 32)
/// TRAINING_ROLE=PSERVER srun --overlap --ntasks=2 --ntasks-per-node=1 bash -c 'POD_IP=$SLURMD_NODENAME exec ./train' &
/// TRAINING_ROLE=TRAINER srun --overlap --ntasks=8 --ntasks-per-node=4 ./train && wait $!
/// ```
ServerSettings server_settings_from_environment();

}  // namespace dist
}  // namespace sampan

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/impl/environment.ipp>
#endif

#include <sampan/core/end_header.inc>
