// The settings of an MpiJob or an NcclJob.
#pragma once

#include <chrono>
#include <sampan/dist/environment.hpp>

namespace sampan::dist {

struct CollectiveOptions {
  /// A rank that is silent for this long ends the job. One that is merely busy is not silent.
  std::chrono::milliseconds deadline = deadline_from_environment();
  /// Gradients are summed in buckets of at least this size, each as soon as backward has filled it.
  Index bucket_bytes = Index{1} << 20;
};

}  // namespace sampan::dist
