// Where an optimizer meets the other processes of a job. Abstract, so that a program without them compiles none of it.
#pragma once

#include <sampan/engine/backward.hpp>

namespace sampan::detail {

/// What this process adds to a step. The job's gradient is the sum of `factor * gradient` over the sum of `weight`.
struct Contribution {
  double weight = 1;       ///< at zero it adds nothing, whatever its gradients hold
  double factor = 1;       ///< the weight, unless GradientMerge has applied that
  double samples = 1;      ///< for averaging buffers: the batch's real samples if they are known, else the weight
  double proportions = 0;  ///< of a sum of losses: see proportions_of
};

struct SAMPAN_VISIBLE Exchange : GradientObserver {
  /// Announces the only backward pass of a step, whose gradients `gradient_ready` then gets as they become final.
  /// Without this call, `update` finds them in the leaves alone.
  virtual void begin_backward(const Contribution& own) = 0;
  /// The step has thrown, possibly in the midst of backward.
  virtual void abandon_step() noexcept = 0;
  /// Makes the update in the engine's place, and consumes the gradients.
  virtual void update(const void* program, const Contribution& own) = 0;

  // For state that is kept in other processes.

  virtual void before_save() {}
  virtual void before_load() {}
  virtual void after_load() {}
  /// Called before the model is given an averager's weights, and after it has its own again.
  virtual void set_averaged(bool /*averaged*/) {}
};

}  // namespace sampan::detail
