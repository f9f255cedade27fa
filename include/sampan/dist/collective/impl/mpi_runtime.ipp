// The bodies of dist/collective/mpi_runtime.hpp.
#pragma once

#include <cstdio>
#include <sampan/dist/collective/mpi_runtime.hpp>
#include <sampan/dist/environment.hpp>

namespace sampan::detail::mpi {

SAMPAN_BODY void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  fail<JobError>(call, " failed with ", std::string(reason.data()), "; another rank may have died");
}

inline bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

SAMPAN_BODY void keep_for_ever(std::shared_ptr<const void> buffers) {
  const std::lock_guard lock(runtime().mutex);
  runtime().orphans.push_back(std::move(buffers));
}

/// MPI_Finalize waits for all ranks. Leaving without it is how the launcher learns that the job has failed.
inline void finalize_unless_failed() {
  Runtime& all = runtime();
  if (all.unclosed_teams > 0) {
    // If every rank lacks the call, none is left to get a JobError.
    static_cast<void>(std::fputs("sampan: this rank's job has failed, or it lacks a call of job.finish()\n", stderr));
    return;
  }
  if (all.started.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  all.may_end.set_value();
  all.main_thread.join();
}

/// Starts MPI unless the program has, and then also ends it at exit.
inline void initialize(std::chrono::milliseconds deadline) {
  Runtime& all = runtime();
  const std::lock_guard lock(all.mutex);
  if (is_finalized()) fail<JobError>("MPI has been finalized, and cannot start again");
  if (!all.started.valid()) {
    int initialized = 0;
    MPI_Initialized(&initialized);
    if (initialized != 0) return;
    // On a thread, since MPI_Init has no deadline. The same thread must call MPI_Finalize.
    std::promise<int> status;
    all.started = status.get_future();
    all.main_thread = std::thread([status = std::move(status), may_end = all.may_end.get_future()]() mutable {
      int level = 0;
      const int result = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
      // After MPI's own handlers, so that it runs before them.
      if (result == MPI_SUCCESS) static_cast<void>(std::atexit(finalize_unless_failed));
      status.set_value(result);
      may_end.wait();
      if (!is_finalized()) MPI_Finalize();
    });
  }
  // Loading MPI's plug-ins can take seconds, which is no rank's fault.
  const auto patience = std::max<std::chrono::milliseconds>(checked_job_deadline(deadline), std::chrono::seconds(30));
  if (all.started.wait_for(patience) != std::future_status::ready) {
    ++all.unclosed_teams;
    fail<JobError>("MPI has not started in ", patience.count(), " ms: a rank has not come, or has stalled");
  }
  if (all.started.get() != MPI_SUCCESS) fail<JobError>("MPI_Init_thread failed with the code ", all.started.get());
}

/// Below MPI_THREAD_SERIALIZED, only the thread that started MPI may call it.
inline void refuse_low_thread_level() {
  int level = 0;
  int is_main = 0;
  check(MPI_Query_thread(&level), "MPI_Query_thread");
  check(MPI_Is_thread_main(&is_main), "MPI_Is_thread_main");
  if (level >= MPI_THREAD_SERIALIZED || is_main != 0) return;
  // Other ranks may have a higher level, and must not be waited for at exit.
  ++runtime().unclosed_teams;
  fail<JobError>(
      "MPI grants only ", level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED",
      ", and was started on another thread than the job's; use an MPI that has MPI_THREAD_MULTIPLE, or call ",
      "MPI_Init yourself on the job's thread");
}

/// A process that MPI's own launcher has not started is alone in its world, and would train on all the data by itself.
inline void refuse_other_launchers() {
  int size = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &size), "MPI_Comm_size");
  const Index launched = environment::launched_processes();
  if (size > 1 || launched == 1) return;
  fail<ValueError>("MPI sees one rank, though ", launched, " processes were started; start them with mpirun -n ",
                   launched, " or srun --mpi=pmix. For separate runs, write dist::MpiJob job{MPI_COMM_SELF}");
}

SAMPAN_BODY Team::Team(MPI_Comm parent, std::chrono::milliseconds deadline)
    : pulses_(0, checked_job_deadline(deadline)) {
  deadline = checked_job_deadline(deadline);
  initialize(deadline);
  refuse_low_thread_level();
  if (parent == MPI_COMM_NULL) fail<ValueError>("MPI: the communicator is MPI_COMM_NULL");
  if (parent == MPI_COMM_WORLD) refuse_other_launchers();
  ++runtime().unclosed_teams;
  comm_ = duplicate(parent, deadline);
  beats_ = duplicate(comm_, deadline);
  check(MPI_Comm_rank(comm_, &rank_), "MPI_Comm_rank");
  check(MPI_Comm_size(comm_, &size_), "MPI_Comm_size");
  pulses_ = Pulses(static_cast<std::size_t>(size_), deadline);
  pulses_.excuse(static_cast<std::size_t>(rank_));
  int level = 0;
  check(MPI_Query_thread(&level), "MPI_Query_thread");
  if (size_ > 1 && level == MPI_THREAD_MULTIPLE) heart_ = std::thread([this] { beat_until_stopped(); });
}

SAMPAN_BODY void Team::require_alive() {
  const std::lock_guard lock(mutex_);
  if (!has_left_ && WaitClock::now() >= next_look_) look();
  if (!failure_.empty()) throw JobError(failure_);
}

SAMPAN_BODY bool Team::test(MPI_Request& request, MPI_Status* status) {
  int done = 0;
  check(MPI_Test(&request, &done, status), "MPI_Test");
  if (done == 0) require_alive();
  return done != 0;
}

SAMPAN_BODY void Team::wait(MPI_Request& request, MPI_Status* status) {
  poll_until([&] { return test(request, status); });
}

SAMPAN_BODY void Team::close() {
  if (has_left_) return require_alive();
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Ibarrier(beats_, &request), "MPI_Ibarrier");
  wait(request);
  leave(closed);
  // A farewell is a rank's last message, so that none is left for a later communicator.
  poll_until([&] {
    listen();
    if (!failure_.empty()) throw JobError(failure_);
    return pulses_.are_all_excused();
  });
  check(MPI_Comm_free(&beats_), "MPI_Comm_free");
  check(MPI_Comm_free(&comm_), "MPI_Comm_free");
  --runtime().unclosed_teams;
}

SAMPAN_BODY void Team::abandon() noexcept {
  if (!has_left_) leave(failed);
}

SAMPAN_BODY MPI_Comm Team::duplicate(MPI_Comm parent, std::chrono::milliseconds deadline) {
  const auto copy = std::make_shared<MPI_Comm>(MPI_COMM_NULL);
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Comm_idup(parent, copy.get(), &request), "MPI_Comm_idup");
  const WaitClock::time_point end = WaitClock::now() + deadline;
  poll_until([&] {
    int done = 0;
    check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done != 0 || WaitClock::now() < end) return done != 0;
    keep_for_ever(copy);
    fail<JobError>("a rank has not joined the job in ", deadline.count(),
                   " ms; every rank must make the job, or raise FLAGS_rpc_deadline");
  });
  check(MPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  return *copy;
}

SAMPAN_BODY void Team::tell_all(int tag) const noexcept {
  for (int peer = 0; peer < size_; ++peer) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (peer == rank_ || MPI_Isend(nullptr, 0, MPI_BYTE, peer, tag, beats_, &request) != MPI_SUCCESS) continue;
    MPI_Request_free(&request);
  }
}

SAMPAN_BODY void Team::listen() {
  while (true) {
    int found = 0;
    MPI_Status status{};
    if (MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, beats_, &found, &status) != MPI_SUCCESS || found == 0) break;
    MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, beats_, MPI_STATUS_IGNORE);
    const auto peer = static_cast<std::size_t>(status.MPI_SOURCE);
    pulses_.hear(peer);
    if (status.MPI_TAG == closed) pulses_.excuse(peer);
    if (status.MPI_TAG < failed || !failure_.empty()) continue;
    lost_ = status.MPI_TAG == failed ? status.MPI_SOURCE : status.MPI_TAG - blames;
    failure_ = text("rank ", lost_,
                    " has failed, stalled or left without job.finish(), so the job cannot go on; see its own output");
  }
  if (!failure_.empty()) return;
  if (const std::optional<std::size_t> silent = pulses_.silent_peer()) {
    lost_ = static_cast<int>(*silent);
    failure_ = pulses_.complaint_about(*silent);
  }
}

SAMPAN_BODY void Team::look() {
  next_look_ = WaitClock::now() + pulses_.tick() / 2;
  if (pulses_.take_due_beat()) tell_all(alive);
  listen();
}

SAMPAN_BODY void Team::beat_until_stopped() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, pulses_.tick(), [&] { return has_left_; }) && !is_finalized()) look();
}

SAMPAN_BODY void Team::leave(Tag farewell) noexcept {
  {
    const std::lock_guard lock(mutex_);
    has_left_ = true;
  }
  wake_.notify_all();
  if (heart_.joinable()) heart_.join();
  if (is_finalized()) return;
  tell_all(farewell == failed && lost_ >= 0 && blames + lost_ <= largest_tag ? blames + lost_ : farewell);
}

}  // namespace sampan::detail::mpi
