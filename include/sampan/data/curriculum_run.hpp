// Which samples a curriculum has admitted, and the order in which it reads them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sampan/data/curriculum_metric.hpp>
#include <sampan/data/samplers.hpp>
#include <span>
#include <vector>

namespace sampan::detail {

/// A curriculum after some steps. Samples that are admitted together form a cluster, which is read in a shuffled order,
/// and shuffled again whenever it runs out.
class CurriculumRun {
 public:
  CurriculumRun(Index samples, std::size_t metrics);

  Index step() const { return step_; }
  const std::vector<Index>& difficulties() const { return difficulties_; }

  /// The samples of the next step.
  std::vector<Index> draw(std::span<const RankedMetric> metrics, std::uint64_t seed, Index count);

 private:
  struct Cluster {
    Index begin;
    Index end;
    Index next;
  };

  /// In place of the count of approvals, once a sample is in a cluster.
  static constexpr int clustered = -1;

  void admit(std::span<const RankedMetric> metrics);

  Index step_ = 0;
  std::vector<Index> difficulties_;
  std::vector<Index> admitted_;
  std::vector<int> approvals_;  ///< for each sample, how many metrics admit it
  std::vector<Index> members_;
  std::vector<Cluster> clusters_;
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/curriculum_run.ipp>
#endif
