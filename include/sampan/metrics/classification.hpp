// Metrics of classifiers. Each gathers batches with `update`, leaving out their last `fillers` samples, and joins
// another of its kind with `merge`. Each is Stateful. A value that is not defined is NaN.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sampan/metrics/observations.hpp>
#include <vector>

namespace sampan::metrics {

/// Options of Accuracy.
struct AccuracyOptions {
  Index top_k = 1;                   ///< a label is right if it is among this many best classes; of equals, the earlier
  std::int64_t ignore_index = -100;  ///< a label that does not count
};

/// The share of samples that are classified correctly.
///
/// Like all metrics, it takes tensors on any device or ranges of numbers, computes on the host in double, can `merge`
/// another, and can go into a checkpoint. The last argument of `update` leaves out that many fillers at the end. A
/// score that is NaN is a ValueError, except in Regression, where it gives NaN.
class Accuracy {
 public:
  Accuracy() = default;
  explicit Accuracy(const AccuracyOptions& options);

  /// `predictions` are scores [..., classes] or, with the labels' own extents, classes such as `probability > 0.5`.
  void update(const Observed auto& predictions, const Observed auto& labels, Index fillers = 0) {
    add({"Accuracy", predictions, fillers}, {"Accuracy", labels, fillers});
  }

  void merge(const Accuracy& other);

  Index count() const { return count_; }
  double value() const;
  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  void add(const detail::Observations& predictions, const detail::Observations& labels);
  static double is_class(double prediction);
  bool is_among_best(const double* scores, Index classes, double label) const;

  AccuracyOptions options_;
  Index right_ = 0;
  Index count_ = 0;
};

/// The exact area under the ROC curve: the chance that a positive outscores a negative, with ties counting half. It
/// keeps every score.
class Auc {
 public:
  /// A label above zero is positive.
  void update(const Observed auto& scores, const Observed auto& labels, Index fillers = 0) {
    add({"Auc", scores, fillers}, {"Auc", labels, fillers});
  }

  void merge(const Auc& other);

  Index count() const { return std::ssize(positives_) + std::ssize(negatives_); }

  double value() const;
  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  void add(const detail::Observations& scores, const detail::Observations& labels);

  std::vector<double> positives_;
  std::vector<double> negatives_;
};

}  // namespace sampan::metrics

#if !defined(SAMPAN_COMPILED)
#include <sampan/metrics/impl/classification.ipp>
#endif
