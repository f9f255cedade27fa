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

  void merge(const Regression& other) {
    if (other.count_ == 0) return;
    admit(std::ssize(other.outputs_));
    const auto theirs = static_cast<double>(other.count_);
    for (std::size_t i = 0; i < outputs_.size(); ++i)
      outputs_[i].add(other.outputs_[i], static_cast<double>(count_), theirs);
    count_ += other.count_;
  }

  Index count() const { return count_; }

  RegressionScores value() const {
    if (count_ == 0 || outputs_.empty())
      return {detail::undefined_metric, detail::undefined_metric, detail::undefined_metric};
    RegressionScores sums;
    for (const Output& output : outputs_) {
      sums.rmse += output.squared_error;
      sums.mae += output.absolute_error;
      sums.r2 += output.spread == 0 ? static_cast<double>(output.squared_error == 0)
                                    : 1 - output.squared_error / output.spread;
    }
    const auto outputs = static_cast<double>(outputs_.size());
    const double elements = outputs * static_cast<double>(count_);
    return {std::sqrt(sums.rmse / elements), sums.mae / elements, sums.r2 / outputs};
  }

  void save_state(StateWriter& writer) const {
    std::vector<double> sums;
    for (const Output& each : outputs_) {
      sums.insert(sums.end(), {each.squared_error, each.absolute_error, each.mean, each.spread});
    }
    detail::save_list(writer, "sums", sums);
    writer.integer("count", count_);
  }
  void load_state(StateReader& reader) {
    const detail::LoadedList<double> saved(reader, "sums");
    if (saved.size() % 4 != 0)
      detail::fail<IoError>("Regression: it has ", saved.size(), " sums, but needs 4 an output");
    reader.on_commit([this, saved, count = reader.integer("count")] {
      const std::vector<double> sums = saved.elements();
      outputs_.clear();
      for (std::size_t i = 0; i < sums.size(); i += 4)
        outputs_.push_back({sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
      count_ = count;
    });
  }

 private:
  struct Output {
    double squared_error = 0;
    double absolute_error = 0;
    double mean = 0;    ///< of the targets
    double spread = 0;  ///< their squared distances from it

    /// Chan's update, which keeps its precision when the mean is large.
    void add(Output other, double own_count, double other_count) {
      const double distance = other.mean - mean;
      const double share = other_count / (own_count + other_count);
      squared_error += other.squared_error;
      absolute_error += other.absolute_error;
      spread += other.spread + distance * distance * own_count * share;
      mean += distance * share;
    }
  };

  void admit(Index outputs) {
    if (count_ > 0 && outputs != std::ssize(outputs_)) {
      detail::fail<ShapeError>("Regression: earlier samples had ", outputs_.size(), " outputs, but these have ",
                               outputs);
    }
    outputs_.resize(static_cast<std::size_t>(outputs));
  }

  void add(const detail::Observations& predictions, const detail::Observations& targets) {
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

  std::vector<Output> outputs_;
  Index count_ = 0;
};

}  // namespace sampan::metrics
