// Why an optimizer's step was not made. A GPU finds that out by itself, so it is plain data.
#pragma once

#include <cstdint>
#include <sampan/core/element.hpp>
#include <sampan/core/error.hpp>

namespace sampan {

/// A loss or a gradient is infinite or NaN. The step has dropped its gradients, and has changed nothing else.
struct SAMPAN_VISIBLE NonFiniteError : ValueError {
  using ValueError::ValueError;
};

namespace detail {

struct Refusal {
  static constexpr Index nan_loss = 1;
  static constexpr Index infinite_loss = 2;
  static constexpr Index bad_gradient = 4;
  static constexpr Index bad_sums = 8;  ///< a policy's, although the gradient is finite

  /// Replaces what it says of the loss.
  SAMPAN_HD void set_loss(double loss) {
    findings &= bad_gradient | bad_sums;
    if (!is_finite(loss)) findings |= is_nan(loss) ? nan_loss : infinite_loss;
  }

  [[noreturn]] void report(bool is_late = false) const;

  std::int64_t updates;
  Index skipped;               ///< steps in a row before this one
  Index findings = 0;          ///< none, if the cause lies in another process
  const char* name = nullptr;  ///< of the parameter, in the host's memory
};

}  // namespace detail
}  // namespace sampan

#if !defined(SAMPAN_COMPILED)
#include <sampan/engine/problems/impl/refusal.ipp>
#endif
