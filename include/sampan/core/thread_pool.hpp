// The threads that CPU kernels share.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <sampan/core/config.hpp>
#include <sampan/core/os/process.hpp>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Runs the parts of a job side by side. Part i goes to the same thread every time, so that data stays in that
/// core's cache from one kernel to the next. A part that its thread has not begun is taken back by the caller: a
/// descheduled worker (a busy machine, a loader at work) delays nothing. Which thread runs a part
/// never changes its result.
class SAMPAN_VISIBLE ThreadPool {
 public:
  using Task = void (*)(const void* closure, int part);

  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// The caller counts as one.
  int threads() const { return threads_.load(std::memory_order_relaxed); }

  void resize(int threads);

  /// For a forked child, which has none of its parent's workers. The next job starts new ones.
  void forget_workers();

  /// Calls `task(closure, part)` for each part in [0, parts), and rethrows the exception of the first part that had
  /// one. While the pool is taken, by another thread or by an enclosing job, the caller runs all the parts itself.
  void run(int parts, Task task, const void* closure);

 private:
  struct Failure {
    std::exception_ptr exception;
    int part = 0;
  };

  struct Job {
    Task task;
    const void* closure;
    int parts;
    int shares;

    Failure run_share(int share) const noexcept;
  };

  enum class State : std::uint8_t { idle, posted, running, stopping };

  struct alignas(64) Worker {
    std::atomic<State> state{State::idle};
    std::atomic<bool> asleep{false};
    int share = 0;
    Job job{};
    Failure failure;
    std::mutex mutex;
    std::condition_variable wake;
    std::thread thread;
  };

  // Waking a sleeper costs tens of microseconds, more than many kernels take, so a worker stays awake across the
  // serial gaps of a step.
  static constexpr std::chrono::microseconds stay_awake{500};

  /// Spins briefly, then offers the core to whoever else wants it.
  static void back_off(unsigned attempt);

  Worker& worker(int index) { return *workers_[static_cast<std::size_t>(index)]; }

  /// Returns how many there are: if the system refuses a thread, the job runs on fewer.
  int start_workers(int wanted) noexcept;

  void stop_workers();
  static void signal(Worker& target, State state);
  static void post(Worker& target, const Job& job);
  static Failure finish(Worker& target);
  static void await_signal(Worker& self);
  static void serve(Worker* self);

  std::atomic<int> threads_;
  std::atomic<bool> busy_{false};
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/core/impl/thread_pool.ipp>
#endif
