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
  SAMPAN_DECL StepTotals run(std::deque<StageRunner>& runners) override;

 private:
  struct Desk {
    StageRunner* runner;
    bool is_taken = false;
    std::deque<Parcel> activations{};
    std::deque<Parcel> gradients{};

    std::deque<Parcel>& inbox(bool is_forward) { return is_forward ? activations : gradients; }
    bool is_ready();
  };

  Desk* ready_desk(std::size_t own);
  void work(std::size_t own);
  void make_pass(Desk& desk, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Desk> desks_;
  std::exception_ptr failure_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/pipeline/impl/threads.ipp>
#endif
