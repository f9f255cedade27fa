// What a layer holds if it does one thing in training and another in evaluation.
#pragma once

#include <sampan/tensor/members.hpp>

namespace sampan::nn {

/// Training or eval mode. List one in the SAMPAN_MEMBERS of your own layer, and nn::train and nn::eval will set it.
class Mode {
 public:
  SAMPAN_MEMBERS()
  SAMPAN_LEFT_OUT(mark_)

  /// True until eval mode is set.
  bool training() const { return training_; }
  void set_training(bool training) {
    training_ = training;
    is_set_ = true;
  }

  /// The same, for a forward pass. Under NoGrad, a mode that was never set is an error, which names the `layer`.
  bool trains(const char* layer) const {
    if (!is_set_ && !grad_enabled()) {
      detail::fail<ValueError>(layer,
                               ": it runs under NoGrad, but its mode was never set; call nn::eval(net) to evaluate, or "
                               "nn::train(net) to run it as in training");
    }
    return training_;
  }

  /// `rate` in training, and zero in eval mode. A rate of zero needs no mode.
  double dropout_rate(const char* layer, double rate) const { return rate > 0 && trains(layer) ? rate : 0; }

 private:
  bool training_ = true;
  bool is_set_ = false;
  detail::PartMark mark_;
};

}  // namespace sampan::nn
