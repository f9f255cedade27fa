// How much privacy a run of DP-SGD has spent.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <sampan/tensor/saved_state.hpp>
#include <string>
#include <utility>
#include <vector>

namespace sampan::optim {

/// Adds up the Rényi differential privacy of steps with Poisson sampling and Gaussian noise. An optimizer with Dpsgd
/// has one of its own; use this to choose the noise before a run.
class RdpAccountant {
 public:
  /// Counts steps in which each example took part with the probability `rate`.
  void add(double rate, double noise_multiplier, std::int64_t steps = 1);

  std::int64_t steps() const { return steps_; }

  /// The steps so far are together (epsilon, delta)-private for the addition or removal of one example. It is the
  /// best bound over the orders 2 to 64 and the multiples of 32 up to 1024, and infinite after a step without noise.
  double epsilon(double delta) const;

  void save_state(StateWriter& writer) const;
  void load_state(StateReader& reader);

 private:
  struct Phase {
    double rate;
    double noise_multiplier;
    std::int64_t steps;
  };

  bool admits(double rate, double noise_multiplier, std::int64_t more_steps) const;

  std::vector<Phase> phases_;
  std::int64_t steps_ = 0;
};

}  // namespace sampan::optim

#if !defined(SAMPAN_COMPILED)
#include <sampan/optim/impl/rdp_accountant.ipp>
#endif
