// The bodies of metrics/classification.hpp.
#pragma once

#include <sampan/metrics/classification.hpp>

namespace sampan::metrics {

SAMPAN_BODY Accuracy::Accuracy(const AccuracyOptions& options) : options_(options) {
  if (options.top_k < 1) detail::fail<ValueError>("Accuracy: top_k must be positive, but it is ", options.top_k);
}

SAMPAN_BODY void Accuracy::merge(const Accuracy& other) {
  if (other.options_.top_k != options_.top_k) {
    detail::fail<ValueError>("Accuracy: cannot merge a top_k of ", other.options_.top_k, " into one of ",
                             options_.top_k);
  }
  right_ += other.right_;
  count_ += other.count_;
}

SAMPAN_BODY double Accuracy::value() const {
  return count_ > 0 ? static_cast<double>(right_) / static_cast<double>(count_) : detail::undefined_metric;
}

SAMPAN_BODY void Accuracy::save_state(StateWriter& writer) const {
  writer.integer("top_k", options_.top_k);
  writer.integer("right", right_);
  writer.integer("count", count_);
}

SAMPAN_BODY void Accuracy::load_state(StateReader& reader) {
  if (const Index saved = reader.integer("top_k"); saved != options_.top_k) {
    detail::fail<IoError>("Accuracy: it was saved with a top_k of ", saved, ", but this one has ", options_.top_k);
  }
  reader.on_commit([this, right = reader.integer("right"), count = reader.integer("count")] {
    right_ = right;
    count_ = count;
  });
}

SAMPAN_BODY void Accuracy::add(const detail::Observations& predictions, const detail::Observations& labels) {
  const bool scored = predictions.squeezed() != labels.squeezed();
  const int last = predictions.dims.rank() - 1;
  if (scored && predictions.dims.without(last) != labels.dims && predictions.dims.without(last) != labels.squeezed()) {
    predictions.require_like("Accuracy", labels);
  }
  if (!scored && options_.top_k > 1) detail::fail<ValueError>("Accuracy: top_k needs a score for each class");
  predictions.refuse_nan("Accuracy");
  labels.refuse_nan("Accuracy");
  const Index classes = scored ? predictions.dims.back() : 1;
  Accuracy batch(options_);
  for (Index i = 0; i < std::ssize(labels.values); ++i) {
    const double label = labels.values[i];
    if (label == static_cast<double>(options_.ignore_index)) continue;
    const double* const row = predictions.values.data() + i * classes;
    ++batch.count_;
    if (scored ? is_among_best(row, classes, label) : is_class(*row) == label) ++batch.right_;
  }
  merge(batch);
}

SAMPAN_BODY double Accuracy::is_class(double prediction) {
  if (prediction == std::floor(prediction)) return prediction;
  detail::fail<ValueError>("Accuracy: ", prediction, " is no class; compare single scores with a threshold first");
}

SAMPAN_BODY bool Accuracy::is_among_best(const double* scores, Index classes, double label) const {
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

SAMPAN_BODY void Auc::merge(const Auc& other) {
  const Auc copy = other;  // it may be this one
  positives_.insert(positives_.end(), copy.positives_.begin(), copy.positives_.end());
  negatives_.insert(negatives_.end(), copy.negatives_.begin(), copy.negatives_.end());
}

SAMPAN_BODY double Auc::value() const {
  if (positives_.empty() || negatives_.empty()) return detail::undefined_metric;
  std::vector<double> sorted = negatives_;
  std::sort(sorted.begin(), sorted.end());
  Index halves = 0;
  for (const double score : positives_) {
    const auto [below, through] = std::equal_range(sorted.begin(), sorted.end(), score);
    halves += (below - sorted.begin()) + (through - sorted.begin());
  }
  return static_cast<double>(halves) / 2 / static_cast<double>(positives_.size()) / static_cast<double>(sorted.size());
}

SAMPAN_BODY void Auc::save_state(StateWriter& writer) const {
  detail::save_list(writer, "positives", positives_);
  detail::save_list(writer, "negatives", negatives_);
}

SAMPAN_BODY void Auc::load_state(StateReader& reader) {
  const detail::LoadedList<double> positives(reader, "positives");
  const detail::LoadedList<double> negatives(reader, "negatives");
  reader.on_commit([this, positives, negatives] {
    positives_ = positives.elements();
    negatives_ = negatives.elements();
  });
}

SAMPAN_BODY void Auc::add(const detail::Observations& scores, const detail::Observations& labels) {
  scores.require_like("Auc", labels);
  scores.refuse_nan("Auc");
  labels.refuse_nan("Auc");
  for (std::size_t i = 0; i < scores.values.size(); ++i) {
    (labels.values[i] > 0 ? positives_ : negatives_).push_back(scores.values[i]);
  }
}

}  // namespace sampan::metrics
