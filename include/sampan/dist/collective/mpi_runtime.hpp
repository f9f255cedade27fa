// MPI's start and end, its errors as exceptions, and waits that end when a rank has died.
#pragma once

// Only the C interface is used, and the C++ one would need a library of its own.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <future>
#include <memory>
#include <mutex>
#include <sampan/dist/collective/waiting.hpp>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace sampan::detail::mpi {

void check(int status, const char* call);

struct SAMPAN_VISIBLE Runtime {
  std::mutex mutex;
  std::thread main_thread;  ///< MPI's, if Sampan started it
  std::shared_future<int> started;
  std::promise<void> may_end;
  std::atomic<int> unclosed_teams{0};
  std::vector<std::shared_ptr<const void>> orphans;
};

SAMPAN_VISIBLE inline Runtime& runtime() {
  static auto* const instance = new Runtime;
  return *instance;
}

/// For the buffers of requests that will never complete: MPI may still write to them.
void keep_for_ever(std::shared_ptr<const void> buffers);

/// A private copy of a communicator, whose ranks watch each other by heartbeats. All of them make it, and all `close`
/// it. One that is destroyed unclosed makes the others' waits throw, and the process leave without MPI_Finalize.
///
/// Below MPI_THREAD_MULTIPLE a rank is heard only while it waits, so the deadline then also bounds its own work.
class Team {
 public:
  Team(MPI_Comm parent, std::chrono::milliseconds deadline);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { abandon(); }

  /// Its calls return their errors, for `check`.
  MPI_Comm comm() const { return comm_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Throws a JobError if a rank has failed, or has been silent for the deadline.
  void require_alive();

  bool test(MPI_Request& request, MPI_Status* status = MPI_STATUS_IGNORE);

  /// For as long as all ranks are alive. If it throws, give the request's buffers to `keep_for_ever`.
  void wait(MPI_Request& request, MPI_Status* status = MPI_STATUS_IGNORE);

  /// Waits until all ranks have called it.
  void close();

  /// Tells the others that this rank has failed, unless it has closed.
  void abandon() noexcept;

 private:
  /// The messages are empty: their tags say it all. From `blames` on, a tag names the rank that was lost first.
  enum Tag : int { alive, closed, failed, blames };
  static constexpr int largest_tag = 32767;

  static MPI_Comm duplicate(MPI_Comm parent, std::chrono::milliseconds deadline);

  /// A rank that cannot be reached is found by its silence.
  void tell_all(int tag) const noexcept;

  void listen();
  void look();
  void beat_until_stopped();
  void leave(Tag farewell) noexcept;

  MPI_Comm comm_ = MPI_COMM_NULL;
  MPI_Comm beats_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;

  std::mutex mutex_;  ///< guards the rest while `heart_` runs
  std::condition_variable wake_;
  Pulses pulses_;
  WaitClock::time_point next_look_;
  std::string failure_;
  int lost_ = -1;
  bool has_left_ = false;
  std::thread heart_;
};

}  // namespace sampan::detail::mpi

#if !defined(SAMPAN_COMPILED_MPI)
#include <sampan/dist/collective/impl/mpi_runtime.ipp>
#endif
