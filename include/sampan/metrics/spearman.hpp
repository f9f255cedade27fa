// How well predictions keep the order of their targets.
#pragma once

#include <sampan/metrics/observations.hpp>
#include <vector>

namespace sampan::metrics {

/// Spearman's rank correlation: Pearson's, of the ranks. Equal values share the mean of their ranks. It keeps every
/// number.
class Spearman {
 public:
  /// The last `fillers` samples are left out.
  void update(const Observed auto& predictions, const Observed auto& targets, Index fillers = 0) {
    add({"Spearman", predictions, fillers}, {"Spearman", targets, fillers});
  }

  void merge(const Spearman& other);

  Index count() const { return std::ssize(targets_); }

  /// From -1 to 1. It is NaN if all predictions, or all targets, are equal.
  double value() const;
  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  void add(const detail::Observations& predictions, const detail::Observations& targets);

  std::vector<double> predictions_;
  std::vector<double> targets_;
};

}  // namespace sampan::metrics

#if !defined(SAMPAN_COMPILED)
#include <sampan/metrics/impl/spearman.ipp>
#endif
