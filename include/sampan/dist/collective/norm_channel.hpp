// The way from one batch-norm layer to its twins on the other ranks.
#pragma once

#include <cstdint>
#include <memory>
#include <sampan/dist/collective/collective_job.hpp>
#include <utility>
#include <vector>

namespace sampan::detail {

class NormChannel {
 public:
  /// What the ranks that were at the same call have said, in their order.
  struct Meeting {
    std::int64_t number;  ///< the same on all of them
    std::vector<std::vector<double>> sums;
  };

  explicit NormChannel(CollectiveJob& job) : handle_(job.self_), layer_(job.norms_++) {}

  /// Once the job is over, the layer is an ordinary one again.
  bool is_open() const { return *handle_ != nullptr && !(*handle_)->has_finished_; }

  Meeting meet_in_forward(std::vector<double> sums) const;
  Meeting meet_in_backward(std::int64_t forward, std::vector<double> sums) const;

 private:
  Meeting meet(Intent intent, std::int64_t subject, std::vector<double> sums) const;

  std::shared_ptr<CollectiveJob*> handle_;
  std::int64_t layer_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED_JOBS)
#include <sampan/dist/collective/impl/norm_channel.ipp>
#endif
