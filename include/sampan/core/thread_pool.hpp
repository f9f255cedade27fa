// The threads that CPU kernels share.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <sampan/core/config.hpp>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace sampan::detail {

/// Runs the parts of a job side by side. Part i goes to the same thread every time, so that data stays in that
/// core's cache from one kernel to the next. A part that its thread has not begun is taken back by the caller: a
/// descheduled worker (a busy machine, a loader at work, a forked child) delays nothing. Which thread runs a part
/// never changes its result.
class SAMPAN_VISIBLE ThreadPool {
 public:
  using Task = void (*)(const void* closure, int part);

  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop_workers(); }

  /// The caller counts as one.
  int threads() const { return threads_.load(std::memory_order_relaxed); }

  void resize(int threads) {
    while (busy_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    stop_workers();
    threads_.store(threads, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
  }

  /// Calls `task(closure, part)` for each part in [0, parts), and rethrows the exception of the first part that had
  /// one. While the pool is taken, by another thread or by an enclosing job, the caller runs all the parts itself.
  SAMPAN_NOINLINE void run(int parts, Task task, const void* closure) {
    if (parts <= 1 || busy_.exchange(true, std::memory_order_acquire)) {
      for (int part = 0; part < parts; ++part) task(closure, part);
      return;
    }
    const int helpers = start_workers((parts < threads() ? parts : threads()) - 1);
    const Job job{task, closure, parts, helpers + 1};
    for (int helper = 0; helper < helpers; ++helper) post(worker(helper), job);
    Failure failure = job.run_share(0);
    for (int helper = 0; helper < helpers; ++helper) {
      Failure other = finish(worker(helper));
      if (other.exception && (!failure.exception || other.part < failure.part)) failure = std::move(other);
    }
    busy_.store(false, std::memory_order_release);
    if (failure.exception) std::rethrow_exception(failure.exception);
  }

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

    Failure run_share(int share) const noexcept {
      int part = share;
      try {
        for (; part < parts; part += shares) task(closure, part);
        return {};
      } catch (...) {
        return {std::current_exception(), part};
      }
    }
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
  static void back_off(unsigned attempt) {
    if (attempt % 128 == 127) return std::this_thread::yield();
#if defined(__x86_64__)
    asm volatile("pause");
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  Worker& worker(int index) { return *workers_[static_cast<std::size_t>(index)]; }

  /// Returns how many there are: if the system refuses a thread, the job runs on fewer.
  int start_workers(int wanted) noexcept {
    try {
      workers_.reserve(static_cast<std::size_t>(wanted));
      while (static_cast<int>(workers_.size()) < wanted) {
        auto fresh = std::make_unique<Worker>();
        fresh->share = static_cast<int>(workers_.size()) + 1;
        fresh->thread = std::thread(serve, fresh.get());
        workers_.push_back(std::move(fresh));
      }
      return wanted;
    } catch (const std::exception&) {
      return static_cast<int>(workers_.size());
    }
  }

  void stop_workers() {
    for (const auto& each : workers_) signal(*each, State::stopping);
    for (const auto& each : workers_) each->thread.join();
    workers_.clear();
  }

  // `state` and `asleep` are sequentially consistent: either we see the sleeper, or it sees the new state.
  static void signal(Worker& target, State state) {
    target.state.store(state);
    if (!target.asleep.load()) return;
    { const std::lock_guard until_it_waits(target.mutex); }
    target.wake.notify_one();
  }

  static void post(Worker& target, const Job& job) {
    target.job = job;
    signal(target, State::posted);
  }

  static Failure finish(Worker& target) {
    State expected = State::posted;
    if (target.state.compare_exchange_strong(expected, State::idle)) return target.job.run_share(target.share);
    for (unsigned attempt = 0; target.state.load(std::memory_order_acquire) != State::idle; ++attempt)
      back_off(attempt);
    return std::exchange(target.failure, {});
  }

  static void await_signal(Worker& self) {
    const auto bedtime = std::chrono::steady_clock::now() + stay_awake;
    for (unsigned attempt = 0; self.state.load(std::memory_order_relaxed) == State::idle; ++attempt) {
      back_off(attempt);
      if (attempt % 128 != 127 || std::chrono::steady_clock::now() < bedtime) continue;
      std::unique_lock lock(self.mutex);
      self.asleep.store(true);
      // One wait, not a loop: if the job was taken back meanwhile, more are likely to follow, so we go back to
      // spinning.
      if (self.state.load() == State::idle) self.wake.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
      self.asleep.store(false);
      return;
    }
  }

  static void serve(Worker* self) {
    while (true) {
      await_signal(*self);
      State seen = State::posted;
      if (self->state.compare_exchange_strong(seen, State::running)) {
        self->failure = self->job.run_share(self->share);
        self->state.store(State::idle, std::memory_order_release);
      } else if (seen == State::stopping) {
        return;
      }
    }
  }

  std::atomic<int> threads_;
  std::atomic<bool> busy_{false};
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace sampan::detail
