// The dropout layer.
#pragma once

#include <sampan/ops/dropout.hpp>
#include <sampan/tensor/members.hpp>
#include <string>

namespace sampan::nn {

/// In training, zeroes each element with probability `rate` and scales the others up. In eval mode, does nothing.
class Dropout {
 public:
  SAMPAN_MEMBERS()

  Dropout() = default;
  explicit Dropout(double rate) : rate_(detail::checked_dropout_rate(rate)) {}

  auto operator()(const FloatingTensor auto& x) const { return dropout(x, training_ ? rate_ : 0); }

  bool training() const { return training_; }
  void set_training(bool training) { training_ = training; }
  std::string describe() const { return detail::text("Dropout(", rate_, ")"); }

 private:
  double rate_ = 0.5;
  bool training_ = true;
};

}  // namespace sampan::nn
