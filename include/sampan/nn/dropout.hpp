// The dropout layer.
#pragma once

#include <sampan/nn/mode.hpp>
#include <sampan/ops/dropout.hpp>
#include <string>

namespace sampan::nn {

/// In training, zeroes each element with probability `rate` and scales the others up. In eval mode, does nothing.
class Dropout {
 public:
  SAMPAN_MEMBERS()
  SAMPAN_LEFT_OUT(mode_)

  Dropout() = default;
  explicit Dropout(double rate) : rate_(detail::checked_dropout_rate(rate)) {}

  auto operator()(const FloatingTensor auto& x) const { return dropout(x, mode_.dropout_rate("Dropout", rate_)); }

  bool training() const { return mode_.training(); }
  void set_training(bool training) { mode_.set_training(training); }
  std::string describe() const { return detail::text("Dropout(", rate_, ")"); }

 private:
  double rate_ = 0.5;
  Mode mode_;
};

}  // namespace sampan::nn
