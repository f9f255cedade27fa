// The errors of predicted numbers.
#pragma once

#include <cmath>
#include <sampan/metrics/observations.hpp>
#include <vector>

namespace sampan::metrics {

/// Without samples, each is NaN.
struct RegressionScores {
  double rmse = 0;  ///< over all elements
  double mae = 0;
  /// R squared: 1 - squared error / the targets' variance, averaged over the outputs. For a constant target it is 1 if
  /// the predictions are exact, and else 0.
  double r2 = 0;
};

/// Each element of a sample is an output. It keeps only sums.
class Regression {
 public:
  /// The last `fillers` samples are left out.
  void update(const Observed auto& predictions, const Observed auto& targets, Index fillers = 0) {
    add({"Regression", predictions, fillers}, {"Regression", targets, fillers});
  }

  void merge(const Regression& other);

  Index count() const { return count_; }

  RegressionScores value() const;
  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  struct Output {
    double squared_error = 0;
    double absolute_error = 0;
    double mean = 0;    ///< of the targets
    double spread = 0;  ///< their squared distances from it

    /// Chan's update, which keeps its precision when the mean is large.
    void add(Output other, double own_count, double other_count);
  };

  void admit(Index outputs);
  void add(const detail::Observations& predictions, const detail::Observations& targets);

  std::vector<Output> outputs_;
  Index count_ = 0;
};

}  // namespace sampan::metrics

#if !defined(SAMPAN_COMPILED)
#include <sampan/metrics/impl/regression.ipp>
#endif
