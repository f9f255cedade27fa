// Runs all the stages of a step on the threads of this process.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <sampan/dist/pipeline/stage_runner.hpp>
#include <utility>

namespace sampan::detail {

/// Any thread takes any stage whose parcel has come, its own first. So one thread is enough for any number of stages,
/// and a thread waits only while another computes.
class StageThreads final : public StageDriver {
 public:
  SAMPAN_NOINLINE StepTotals run(std::deque<StageRunner>& runners) override {
    for (StageRunner& runner : runners) desks_.push_back({&runner});
    const int stages = static_cast<int>(runners.size());
    const ThreadPool::Task task = [](const void* closure, int part) {
      (*static_cast<StageThreads* const*>(closure))->work(static_cast<std::size_t>(part));
    };
    StageThreads* const self = this;
    if (num_threads() <= stages) {
      context().pool.run(num_threads(), task, &self);
    } else {
      ThreadPool(stages).run(stages, task, &self);  // which leaves the shared pool to the stages' kernels
    }
    if (failure_) std::rethrow_exception(failure_);
    StepTotals totals = runners.back().totals();
    totals.stages_trained = 0;
    for (const StageRunner& runner : runners) totals.stages_trained += runner.totals().stages_trained;
    return totals;
  }

 private:
  struct Desk {
    StageRunner* runner;
    bool is_taken = false;
    std::deque<Parcel> activations{};
    std::deque<Parcel> gradients{};

    std::deque<Parcel>& inbox(bool is_forward) { return is_forward ? activations : gradients; }
    bool is_ready() {
      if (is_taken || runner->is_done()) return false;
      return runner->sender() == StageRunner::nobody || !inbox(runner->next().is_forward).empty();
    }
  };

  Desk* ready_desk(std::size_t own) {
    for (std::size_t i = 0; i < desks_.size(); ++i) {
      if (Desk& desk = desks_[(own + i) % desks_.size()]; desk.is_ready()) return &desk;
    }
    return nullptr;
  }

  void work(std::size_t own) {
    std::unique_lock lock(mutex_);
    while (!failure_) {
      Desk* const desk = ready_desk(own);
      if (desk == nullptr) {
        if (std::ranges::none_of(desks_, &Desk::is_taken)) return;
        changed_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
        continue;
      }
      try {
        make_pass(*desk, lock);
      } catch (...) {
        if (!lock.owns_lock()) lock.lock();
        if (!failure_) failure_ = std::current_exception();
      }
      changed_.notify_all();
    }
  }

  void make_pass(Desk& desk, std::unique_lock<std::mutex>& lock) {
    const bool is_forward = desk.runner->next().is_forward;
    const Index receiver = desk.runner->receiver();
    Parcel parcel;
    if (desk.runner->sender() != StageRunner::nobody) {
      parcel = std::move(desk.inbox(is_forward).front());
      desk.inbox(is_forward).pop_front();
    }
    desk.is_taken = true;
    lock.unlock();
    parcel = desk.runner->advance(std::move(parcel));
    lock.lock();
    desk.is_taken = false;
    if (receiver != StageRunner::nobody) desks_[receiver].inbox(is_forward).push_back(std::move(parcel));
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Desk> desks_;
  std::exception_ptr failure_;
};

}  // namespace sampan::detail
