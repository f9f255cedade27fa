// The bodies of metrics/regression.hpp.
#pragma once

#include <sampan/metrics/regression.hpp>

namespace sampan::metrics {

SAMPAN_BODY void Regression::merge(const Regression& other) {
  if (other.count_ == 0) return;
  admit(std::ssize(other.outputs_));
  const auto theirs = static_cast<double>(other.count_);
  for (std::size_t i = 0; i < outputs_.size(); ++i)
    outputs_[i].add(other.outputs_[i], static_cast<double>(count_), theirs);
  count_ += other.count_;
}

SAMPAN_BODY RegressionScores Regression::value() const {
  if (count_ == 0 || outputs_.empty())
    return {detail::undefined_metric, detail::undefined_metric, detail::undefined_metric};
  RegressionScores sums;
  for (const Output& output : outputs_) {
    sums.rmse += output.squared_error;
    sums.mae += output.absolute_error;
    sums.r2 +=
        output.spread == 0 ? static_cast<double>(output.squared_error == 0) : 1 - output.squared_error / output.spread;
  }
  const auto outputs = static_cast<double>(outputs_.size());
  const double elements = outputs * static_cast<double>(count_);
  return {std::sqrt(sums.rmse / elements), sums.mae / elements, sums.r2 / outputs};
}

SAMPAN_BODY void Regression::save_state(StateWriter& writer) const {
  std::vector<double> sums;
  for (const Output& each : outputs_) {
    sums.insert(sums.end(), {each.squared_error, each.absolute_error, each.mean, each.spread});
  }
  detail::save_list(writer, "sums", sums);
  writer.integer("count", count_);
}

SAMPAN_BODY void Regression::load_state(StateReader& reader) {
  const detail::LoadedList<double> saved(reader, "sums");
  if (saved.size() % 4 != 0) detail::fail<IoError>("Regression: it has ", saved.size(), " sums, but needs 4 an output");
  reader.on_commit([this, saved, count = reader.integer("count")] {
    const std::vector<double> sums = saved.elements();
    outputs_.clear();
    for (std::size_t i = 0; i < sums.size(); i += 4)
      outputs_.push_back({sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
    count_ = count;
  });
}

SAMPAN_BODY void Regression::Output::add(Output other, double own_count, double other_count) {
  const double distance = other.mean - mean;
  const double share = other_count / (own_count + other_count);
  squared_error += other.squared_error;
  absolute_error += other.absolute_error;
  spread += other.spread + distance * distance * own_count * share;
  mean += distance * share;
}

SAMPAN_BODY void Regression::admit(Index outputs) {
  if (count_ > 0 && outputs != std::ssize(outputs_)) {
    detail::fail<ShapeError>("Regression: earlier samples had ", outputs_.size(), " outputs, but these have ", outputs);
  }
  outputs_.resize(static_cast<std::size_t>(outputs));
}

SAMPAN_BODY void Regression::add(const detail::Observations& predictions, const detail::Observations& targets) {
  predictions.require_like("Regression", targets);
  admit(targets.dims.product(1, targets.dims.rank()));
  std::size_t at = 0;
  for (Index row = 0; row < targets.dims[0]; ++row, ++count_) {
    for (Output& output : outputs_) {
      const double error = predictions.values[at] - targets.values[at];
      output.add({error * error, std::abs(error), targets.values[at++], 0}, static_cast<double>(count_), 1);
    }
  }
}

}  // namespace sampan::metrics
