// The bodies of dist/pipeline/threads.hpp.
#pragma once

#include <sampan/dist/pipeline/threads.hpp>

namespace sampan::detail {

SAMPAN_BODY StepTotals StageThreads::run(std::deque<StageRunner>& runners) {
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

SAMPAN_BODY bool StageThreads::Desk::is_ready() {
  if (is_taken || runner->is_done()) return false;
  return runner->sender() == StageRunner::nobody || !inbox(runner->next().is_forward).empty();
}

SAMPAN_BODY StageThreads::Desk* StageThreads::ready_desk(std::size_t own) {
  for (std::size_t i = 0; i < desks_.size(); ++i) {
    if (Desk& desk = desks_[(own + i) % desks_.size()]; desk.is_ready()) return &desk;
  }
  return nullptr;
}

SAMPAN_BODY void StageThreads::work(std::size_t own) {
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

SAMPAN_BODY void StageThreads::make_pass(Desk& desk, std::unique_lock<std::mutex>& lock) {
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

}  // namespace sampan::detail
