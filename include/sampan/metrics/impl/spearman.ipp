// The bodies of metrics/spearman.hpp.
#pragma once

#include <algorithm>
#include <numeric>
#include <sampan/metrics/spearman.hpp>

namespace sampan::detail {

/// Twice each value's rank, less twice the mean rank: how many values are below it, less how many are above.
inline std::vector<double> centered_ranks(const std::vector<double>& values) {
  std::vector<double> sorted = values;
  std::sort(sorted.begin(), sorted.end());
  std::vector<double> ranks;
  ranks.reserve(values.size());
  for (const double value : values) {
    const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), value);
    ranks.push_back(static_cast<double>((first - sorted.begin()) - (sorted.end() - last)));
  }
  return ranks;
}

}  // namespace sampan::detail

namespace sampan::metrics {

SAMPAN_BODY void Spearman::merge(const Spearman& other) {
  const Spearman copy = other;  // it may be this one
  predictions_.insert(predictions_.end(), copy.predictions_.begin(), copy.predictions_.end());
  targets_.insert(targets_.end(), copy.targets_.begin(), copy.targets_.end());
}

SAMPAN_BODY double Spearman::value() const {
  const std::vector<double> x = detail::centered_ranks(predictions_);
  const std::vector<double> y = detail::centered_ranks(targets_);
  const auto dot = [](const auto& a, const auto& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); };
  const double spread = std::sqrt(dot(x, x) * dot(y, y));
  return spread > 0 ? dot(x, y) / spread : detail::undefined_metric;
}

SAMPAN_BODY void Spearman::save_state(StateWriter& writer) const {
  detail::save_list(writer, "predictions", predictions_);
  detail::save_list(writer, "targets", targets_);
}

SAMPAN_BODY void Spearman::load_state(StateReader& reader) {
  const detail::LoadedList<double> predictions(reader, "predictions");
  const detail::LoadedList<double> targets(reader, "targets");
  if (predictions.size() != targets.size())
    detail::fail<IoError>("Spearman: it has ", predictions.size(), " predictions for ", targets.size(), " targets");
  reader.on_commit([this, predictions, targets] {
    predictions_ = predictions.elements();
    targets_ = targets.elements();
  });
}

SAMPAN_BODY void Spearman::add(const detail::Observations& predictions, const detail::Observations& targets) {
  predictions.require_like("Spearman", targets);
  if (targets.squeezed().rank() > 1)
    detail::fail<ShapeError>("Spearman: needs one number for each sample, but got ", targets.dims);
  predictions.refuse_nan("Spearman");
  targets.refuse_nan("Spearman");
  predictions_.insert(predictions_.end(), predictions.values.begin(), predictions.values.end());
  targets_.insert(targets_.end(), targets.values.begin(), targets.values.end());
}

}  // namespace sampan::metrics
