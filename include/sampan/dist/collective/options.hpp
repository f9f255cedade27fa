// The settings of an MpiJob or an NcclJob.
#pragma once

#include <chrono>
#include <functional>
#include <sampan/dist/environment.hpp>
#include <string>
#include <string_view>

namespace sampan::dist {

/// Options of a job on MPI or NCCL.
struct CollectiveOptions {
  /// A rank that is silent for this long ends the job. One that is merely busy is not silent.
  std::chrono::milliseconds deadline = deadline_from_environment();
  /// Gradients are summed in buckets of at least this size, each as soon as backward has filled it. With 0, it is 1 MiB
  /// in an MpiJob and 25 MiB in an NcclJob. The first step, and one in which a rank only waits or has a new gradient,
  /// sends them after backward.
  Index bucket_bytes = 0;
  /// Is given a line for each connection that an NcclJob drops, from any thread.
  std::function<void(std::string_view)> log{};
  /// For an NcclJob, as in ServerSettings: a job that leaves loopback needs one of these two.
  std::string token = detail::environment::token();
  bool allow_plaintext = detail::environment::allows_plaintext();
};

}  // namespace sampan::dist
