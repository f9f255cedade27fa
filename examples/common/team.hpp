// One trainer among those of a job, which may be a job of one.
#pragma once

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <memory>
#include <sampan/dist/agreement.hpp>
#include <sampan/io/checkpoint/stop_signals.hpp>
#include <string>
#include <type_traits>
#include <vector>

#include "common/join_job.hpp"

namespace examples {

class Team {
 public:
  Team(const JobFlags& flags, NcclJobMaker make_nccl_job)
      : job_(join_job(flags, make_nccl_job)), shares_threads_(flags.shares_threads) {}

  sampan::dist::Job& job() const { return *job_; }
  sampan::Index rank() const { return job_->rank(); }
  sampan::Index size() const { return job_->size(); }
  /// Whether this was the lowest living rank at the last `gather`. That one evaluates, prints and writes the models.
  bool leads() const { return leads_; }

  /// The values of the living trainers, in the order of their ranks.
  template <class Value>
    requires std::is_trivially_copyable_v<Value>
  std::vector<Value> gather(const Value& own) {
    std::vector<Value> all;
    sampan::Index from = 0;
    for (const auto& bytes : job_->all_gather({reinterpret_cast<const char*>(&own), sizeof own})) {
      if (from++ == rank()) leads_ = all.empty();
      if (!bytes) continue;
      if (bytes->size() != sizeof own) throw sampan::JobError("the trainers are out of step; give all the same flags");
      std::memcpy(&all.emplace_back(), bytes->data(), sizeof own);
    }
    // The loop answers a server's request as it does a signal of its own.
    if (job_->is_asked_to_stop() && sampan::io::StopSignals::received() == 0) static_cast<void>(std::raise(SIGTERM));
    return all;
  }

  /// While the others wait, the leader can use their threads.
  template <class Work>
  double with_all_threads(const Work& work) const {
    const int own = sampan::num_threads();
    sampan::set_num_threads(all_threads_);
    const double result = work();
    sampan::set_num_threads(own);
    return result;
  }

  /// Shares out the data and the threads. Call it after `attach`.
  sampan::dist::DataShare share_work(bool drop_last) {
    const sampan::dist::DataShare share = sampan::dist::share_data(*job_, drop_last);
    if (size() > 1) share_threads();
    return share;
  }

  /// So that trainers do not write to one file: `path` for rank 0, and `path.RANK` for the others.
  std::string own_file(const std::string& path) const {
    return path.empty() || rank() == 0 ? path : path + '.' + std::to_string(rank());
  }

  /// Likewise `path`, and `path/rank-RANK`.
  std::string own_folder(const std::string& path) const {
    return path.empty() || rank() == 0 ? path : path + "/rank-" + std::to_string(rank());
  }

 private:
  struct Seat {
    std::array<char, 256> machine;
    cpu_set_t cores;
  };

  /// Among the trainers that run on the same cores.
  void share_threads() {
    Seat own{};
    ::gethostname(own.machine.data(), own.machine.size() - 1);
    ::sched_getaffinity(0, sizeof own.cores, &own.cores);
    const auto rivals = std::ranges::count_if(gather(own), [&](const Seat& seat) {
      return seat.machine == own.machine && CPU_EQUAL(&seat.cores, &own.cores);
    });
    if (shares_threads_) sampan::set_num_threads(std::max(1, sampan::num_threads() / static_cast<int>(rivals)));
  }

  std::unique_ptr<sampan::dist::Job> job_;
  bool shares_threads_;
  int all_threads_ = sampan::num_threads();
  bool leads_ = true;
};

}  // namespace examples
