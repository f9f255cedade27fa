// The bodies of core/thread_pool.hpp.
#pragma once

#include <sampan/core/thread_pool.hpp>

namespace sampan::detail {

SAMPAN_BODY void ThreadPool::resize(int threads) {
  while (busy_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  stop_workers();
  threads_.store(threads, std::memory_order_relaxed);
  busy_.store(false, std::memory_order_release);
}

SAMPAN_BODY void ThreadPool::forget_workers() {
  abandon(workers_);
  busy_.store(false, std::memory_order_relaxed);
}

SAMPAN_BODY SAMPAN_NOINLINE void ThreadPool::run(int parts, Task task, const void* closure) {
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

SAMPAN_BODY ThreadPool::Failure ThreadPool::Job::run_share(int share) const noexcept {
  int part = share;
  try {
    for (; part < parts; part += shares) task(closure, part);
    return {};
  } catch (...) {
    return {std::current_exception(), part};
  }
}

SAMPAN_BODY void ThreadPool::back_off(unsigned attempt) {
  if (attempt % 128 == 127) return std::this_thread::yield();
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

SAMPAN_BODY int ThreadPool::start_workers(int wanted) noexcept {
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

SAMPAN_BODY void ThreadPool::stop_workers() {
  for (const auto& each : workers_) signal(*each, State::stopping);
  for (const auto& each : workers_) each->thread.join();
  workers_.clear();
}

// `state` and `asleep` are sequentially consistent: either we see the sleeper, or it sees the new state.
SAMPAN_BODY void ThreadPool::signal(Worker& target, State state) {
  target.state.store(state);
  if (!target.asleep.load()) return;
  { const std::lock_guard until_it_waits(target.mutex); }
  target.wake.notify_one();
}

SAMPAN_BODY void ThreadPool::post(Worker& target, const Job& job) {
  target.job = job;
  signal(target, State::posted);
}

SAMPAN_BODY ThreadPool::Failure ThreadPool::finish(Worker& target) {
  State expected = State::posted;
  if (target.state.compare_exchange_strong(expected, State::idle)) return target.job.run_share(target.share);
  for (unsigned attempt = 0; target.state.load(std::memory_order_acquire) != State::idle; ++attempt) back_off(attempt);
  return std::exchange(target.failure, {});
}

SAMPAN_BODY void ThreadPool::await_signal(Worker& self) {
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

SAMPAN_BODY void ThreadPool::serve(Worker* self) {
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

SAMPAN_BODY ThreadPool::ThreadPool(int threads) : threads_(threads) {}

SAMPAN_BODY ThreadPool::~ThreadPool() { stop_workers(); }

}  // namespace sampan::detail
