// Checking data whose range is known.
#pragma once

#include <concepts>
#include <sampan/core/config.hpp>
#include <sampan/core/element.hpp>
#include <sampan/core/error.hpp>

namespace sampan::detail {

/// What some values are, and where they must lie: from 0 to `high`.
struct KnownRange {
  const char* operation;
  const char* what;
  double high = highest<double>;
  double slack = 0;         ///< how far rounding may have taken a value past either end
  const char* advice = "";  ///< ends the message

  /// On any lane type. False for NaN.
  template <class L>
  SAMPAN_HD auto excludes(const L& value) const {
    return value < L(-slack) || value > L(high + slack);
  }

  template <std::floating_point C>
  [[noreturn]] void refuse(C value, Index element, const char* remark = "") const {
    fail<ValueError>(operation, ": found the ", what, " ", value, " at element ", element, ", but it must be ",
                     is_finite(high) ? text("from 0 to ", high) : text("at least 0"), advice, remark);
  }
};

/// A value outside the range is a ValueError. NaN passes: it stands for a missing value, which a mask can leave out,
/// and otherwise it shows in the result.
template <std::floating_point C>
struct CheckRange {
  KnownRange range;
  Index count;
  const C* values;
};

}  // namespace sampan::detail
