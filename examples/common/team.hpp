// One trainer among those of a job, which may be a job of one.
#pragma once

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <sampan/io/files/printable.hpp>
#include <string>
#include <type_traits>
#include <vector>

#include "common/join_job.hpp"

namespace examples {

class Team {
 public:
  Team(const JobFlags& flags, NcclJobMaker nccl_job)
      : job_(join_job(flags, nccl_job)), shares_threads_(flags.shares_threads) {}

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
    return all;
  }

  /// Throws unless the Stateful objects have the same values on all trainers.
  void require_same(const auto&... settings) const {
    namespace detail = sampan::detail;
    detail::SavedState state;
    sampan::StateWriter writer(state, "");
    (settings.save_state(writer), ...);
    std::string own;
    for (const auto& [name, value] : state.values) own += detail::text(name, " = ", std::get<std::string>(value), "\n");
    sampan::Index other = 0;
    for (const auto& theirs : job_->all_gather(own)) {
      const std::string name = detail::text("trainer ", other++);
      if (const auto difference = detail::first_difference(name, theirs.value_or(own), "this one", own)) {
        throw sampan::JobError(detail::printable(*difference, 4096) + "; give all trainers the same flags and data");
      }
    }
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

  struct Deal {
    std::optional<sampan::data::Shard> shard;  ///< empty in a job of one
    std::uint64_t loader_seed = 0;
  };

  /// Call it after `attach`. The shards together have the order that one process has, and from here on each
  /// trainer has random numbers of its own.
  Deal deal_data(bool drop_last) {
    const std::uint64_t seed = gather(sampan::detail::random_word(sampan::detail::next_random_call())).front();
    if (size() == 1) return {std::nullopt, seed};
    share_threads();
    const std::uint64_t own_seed = seed + static_cast<std::uint64_t>(rank());
    if (rank() > 0) sampan::manual_seed(own_seed);
    return {sampan::data::Shard{rank(), size(), drop_last, seed}, own_seed};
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
