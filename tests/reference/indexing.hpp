// Gathering, scattering and merging rows, one element at a time.
#pragma once

#include <cstdint>
#include <map>
#include <sampan/core/error.hpp>
#include <sampan/engine/problems/indexing.hpp>
#include <vector>
#include "reference/device.hpp"

namespace sampan::detail {
namespace reference {

/// The place in the source that element `at` of the picked array is paired with.
inline Index source_place(const Picks& picks, Index at) {
  const Index position = picks.positions[picks.per_element ? at : at / picks.inner % picks.count];
  if (position < 0 || position >= picks.extent) {
    fail<ValueError>(picks.operation, ": the index ", position, " is not in [0, ", picks.extent, ")");
  }
  return (at / picks.inner / picks.count * picks.extent + position) * picks.inner + at % picks.inner;
}

}  // namespace reference

template <Element T>
void launch(Reference /*device*/, const Gather<T>& gather) {
  const Picks& picks = gather.picks;
  for (Index at = 0; at < picks.outer * picks.count * picks.inner; ++at) {
    gather.picked[at] = gather.source[reference::source_place(picks, at)];
  }
}

template <Element T>
void launch(Reference /*device*/, const TakeRows<T>& take) {
  for (Index at = 0; at < take.count * take.width; ++at) {
    const Index from = take.positions[at / take.width];
    take.taken[at] = from < 0 ? take.filler : take.source[from * take.width + at % take.width];
  }
}

template <Floating T>
void launch(Reference /*device*/, const ScatterAdd<T>& scatter) {
  const Picks& picks = scatter.picks;
  std::vector<double> sums(static_cast<std::size_t>(picks.outer * picks.extent * picks.inner));
  std::vector<double> counts(sums.size());
  for (Index at = 0; at < picks.outer * picks.count * picks.inner; ++at) {
    const Index from =
        scatter.shared != nullptr ? scatter.shared[at / picks.inner] * picks.inner + at % picks.inner : at;
    sums[reference::source_place(picks, at)] += convert<double>(scatter.picked[from]);
    ++counts[reference::source_place(picks, at)];
  }
  for (std::size_t at = 0; at < sums.size(); ++at) {
    const bool replaces = scatter.averages && counts[at] > 0;
    scatter.source[at] = convert<T>(replaces ? sums[at] / counts[at] : convert<double>(scatter.source[at]) + sums[at]);
  }
}

template <Floating T>
void launch(Reference /*device*/, const MergeRows<T>& merge) {
  std::map<std::int64_t, std::vector<double>> sums;
  for (Index at = 0; at < merge.count; ++at) {
    std::vector<double>& sum = sums[merge.rows[at]];
    sum.resize(static_cast<std::size_t>(merge.width));
    const Index from = merge.sources != nullptr ? merge.sources[at] : at;
    for (Index i = 0; i < merge.width; ++i) sum[i] += convert<double>(merge.values[from * merge.width + i]);
  }
  auto next = sums.begin();
  for (Index at = 0; at < merge.places(); ++at) {
    const bool used = next != sums.end();
    merge.merged_rows[at] = used ? next->first : no_row;
    for (Index i = 0; i < merge.width; ++i)
      merge.merged_values[at * merge.width + i] = convert<T>(used ? next->second[i] : 0);
    if (used) ++next;
  }
}

}  // namespace sampan::detail
