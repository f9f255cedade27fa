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
class Accuracy {
 public:
  Accuracy() = default;
  explicit Accuracy(const AccuracyOptions& options) : options_(options) {
    if (options.top_k < 1) detail::fail<ValueError>("Accuracy: top_k must be positive, but it is ", options.top_k);
  }

  /// `predictions` are scores [..., classes] or, with the labels' own extents, classes such as `probability > 0.5`.
  void update(const Observed auto& predictions, const Observed auto& labels, Index fillers = 0) {
    add({"Accuracy", predictions, fillers}, {"Accuracy", labels, fillers});
  }

  void merge(const Accuracy& other) {
    right_ += other.right_;
    count_ += other.count_;
  }

  Index count() const { return count_; }
  double value() const {
    return count_ > 0 ? static_cast<double>(right_) / static_cast<double>(count_) : detail::undefined_metric;
  }

  void save_state(StateWriter& writer) const {
    writer.integer("top_k", options_.top_k);
    writer.integer("right", right_);
    writer.integer("count", count_);
  }
  void load_state(StateReader& reader) {
    if (const Index saved = reader.integer("top_k"); saved != options_.top_k) {
      detail::fail<IoError>("Accuracy: it was saved with a top_k of ", saved, ", but this one has ", options_.top_k);
    }
    reader.on_commit([this, right = reader.integer("right"), count = reader.integer("count")] {
      right_ = right;
      count_ = count;
    });
  }

 private:
  void add(const detail::Observations& predictions, const detail::Observations& labels) {
    const bool scored = predictions.squeezed() != labels.squeezed();
    const int last = predictions.dims.rank() - 1;
    if (scored && predictions.dims.without(last) != labels.dims &&
        predictions.dims.without(last) != labels.squeezed()) {
      predictions.require_like("Accuracy", labels);
    }
    if (!scored && options_.top_k > 1) detail::fail<ValueError>("Accuracy: top_k needs a score for each class");
    predictions.refuse_nan("Accuracy");
    labels.refuse_nan("Accuracy");
    const Index classes = scored ? predictions.dims.back() : 1;
    Accuracy batch;
    for (Index i = 0; i < std::ssize(labels.values); ++i) {
      const double label = labels.values[i];
      if (label == static_cast<double>(options_.ignore_index)) continue;
      const double* const row = predictions.values.data() + i * classes;
      ++batch.count_;
      if (scored ? is_among_best(row, classes, label) : is_class(*row) == label) ++batch.right_;
    }
    merge(batch);
  }

  static double is_class(double prediction) {
    if (prediction == std::floor(prediction)) return prediction;
    detail::fail<ValueError>("Accuracy: ", prediction, " is no class; compare single scores with a threshold first");
  }

  bool is_among_best(const double* scores, Index classes, double label) const {
    if (!(label >= 0 && label < static_cast<double>(classes)) || label != std::floor(label)) {
      detail::fail<ValueError>("Accuracy: found the label ", label, ", but labels must be in [0, ", classes, ")");
    }
    const auto own = static_cast<Index>(label);
    Index ahead = 0;
    for (Index other = 0; other < classes; ++other) {
      if (scores[other] > scores[own] || (scores[other] == scores[own] && other < own)) ++ahead;
    }
    return ahead < options_.top_k;
  }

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

  void merge(const Auc& other) {
    const Auc copy = other;  // it may be this one
    positives_.insert(positives_.end(), copy.positives_.begin(), copy.positives_.end());
    negatives_.insert(negatives_.end(), copy.negatives_.begin(), copy.negatives_.end());
  }

  Index count() const { return std::ssize(positives_) + std::ssize(negatives_); }

  double value() const {
    if (positives_.empty() || negatives_.empty()) return detail::undefined_metric;
    std::vector<double> sorted = negatives_;
    std::sort(sorted.begin(), sorted.end());
    Index halves = 0;
    for (const double score : positives_) {
      const auto [below, through] = std::equal_range(sorted.begin(), sorted.end(), score);
      halves += (below - sorted.begin()) + (through - sorted.begin());
    }
    return static_cast<double>(halves) / 2 / static_cast<double>(positives_.size()) /
           static_cast<double>(sorted.size());
  }

  void save_state(StateWriter& writer) const {
    detail::save_list(writer, "positives", positives_);
    detail::save_list(writer, "negatives", negatives_);
  }
  void load_state(StateReader& reader) {
    const detail::LoadedList<double> positives(reader, "positives");
    const detail::LoadedList<double> negatives(reader, "negatives");
    reader.on_commit([this, positives, negatives] {
      positives_ = positives.elements();
      negatives_ = negatives.elements();
    });
  }

 private:
  void add(const detail::Observations& scores, const detail::Observations& labels) {
    scores.require_like("Auc", labels);
    scores.refuse_nan("Auc");
    labels.refuse_nan("Auc");
    for (std::size_t i = 0; i < scores.values.size(); ++i) {
      (labels.values[i] > 0 ? positives_ : negatives_).push_back(scores.values[i]);
    }
  }

  std::vector<double> positives_;
  std::vector<double> negatives_;
};

}  // namespace sampan::metrics
