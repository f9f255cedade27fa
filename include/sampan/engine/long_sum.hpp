// Sums that keep their precision however many terms they have. In float, 2^24 + 1 is 2^24.
#pragma once

#include <sampan/core/config.hpp>

namespace sampan::detail {

/// How many terms are added up before their sum is carried.
inline constexpr Index sum_block = 128;

/// A sum on any lane type. Terms go into `part`, and `carry` moves that into `whole` after each block of them.
template <class L>
struct LongSum {
  L part = 0;
  L whole = 0;

  /// What the addition rounds away stays in `part`, so the error does not grow with the number of blocks.
  SAMPAN_HD void carry() {
    const L sum = whole + part;
    part = where(sum - sum == L(0), part - (sum - whole), L(0));  // NOLINT(misc-redundant-expression)
    whole = sum;
  }

  /// For a loop that adds one term at a time, and counts them from zero.
  SAMPAN_HD void add(const L& term, Index number) {
    part += term;
    if ((number & (sum_block - 1)) == sum_block - 1) carry();
  }

  SAMPAN_HD void add_block(const L& sum) {
    part += sum;
    carry();
  }

  SAMPAN_HD L value() const { return whole + part; }
};

}  // namespace sampan::detail
