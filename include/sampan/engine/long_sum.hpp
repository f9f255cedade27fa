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

/// The sum of the terms from `first` up to `end`, where `terms.plain_sum(first, end, run)` adds up a block of them.
/// A short sum, which is the usual case, costs one comparison more.
template <class L, class Terms, class Run>
SAMPAN_HD L sum_in_blocks(const Terms& terms, Index first, Index end, const Run& run) {
  if (end - first <= sum_block) [[likely]] {
    return terms.plain_sum(first, end, run);
  }
  LongSum<L> sum;
  for (; first < end; first += sum_block) {
    sum.add_block(terms.plain_sum(first, end - first < sum_block ? end : first + sum_block, run));
  }
  return sum.value();
}

}  // namespace sampan::detail
