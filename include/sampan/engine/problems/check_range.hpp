// Checking data whose range is known.
#pragma once

#include <concepts>
#include <sampan/core/config.hpp>
#include <sampan/core/element.hpp>
#include <sampan/core/error.hpp>

namespace sampan::detail {

/// What some values are, and where they must lie: from 0 to `high`.
template <std::floating_point C>
struct KnownRange {
  const char* operation;
  const char* what;
  C high;

  [[noreturn]] void refuse(C value, Index element, const char* remark = "") const {
    fail<ValueError>(operation, ": found the ", what, " ", value, " at element ", element, ", but it must be ",
                     is_finite(high) ? text("from 0 to ", high) : text("at least 0"), remark);
  }
};

/// A value outside the range is a ValueError. NaN passes: it stands for a missing value, which a mask can leave out,
/// and otherwise it shows in the result.
template <std::floating_point C>
struct CheckRange {
  KnownRange<C> range;
  Index count;
  const C* values;
};

}  // namespace sampan::detail
