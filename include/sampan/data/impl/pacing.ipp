// The bodies of data/pacing.hpp.
#pragma once

#include <sampan/core/exact_math.hpp>
#include <sampan/data/pacing.hpp>

namespace sampan::data {

SAMPAN_BODY Index RootPacing::operator()(Index step, Index least, Index greatest) const {
  if (total_steps < 1 || granularity < 1 || !detail::is_finite(degree) || degree <= 0) {
    detail::fail<ValueError>("curriculum: total_steps, granularity and degree must be positive, but they are ",
                             total_steps, ", ", granularity, " and ", degree);
  }
  if (step >= total_steps) return greatest;
  const double progress = std::pow(static_cast<double>(step) / static_cast<double>(total_steps), 1 / degree);
  const Index reached = least + static_cast<Index>(progress * static_cast<double>(greatest - least));
  return std::max(least, reached - reached % granularity);
}

SAMPAN_BODY Index LinearPacing::operator()(Index step, Index least, Index greatest) const {
  return RootPacing{total_steps, granularity, 1}(step, least, greatest);
}

SAMPAN_BODY Index DiscretePacing::operator()(Index step, Index least, Index greatest) const {
  if (levels.size() != last_steps.size() + 1 || !std::ranges::is_sorted(last_steps)) {
    detail::fail<ValueError>("curriculum: ", levels.size(), " levels need one fewer last steps, in rising order");
  }
  if (std::ranges::min(levels) < least || std::ranges::max(levels) > greatest) {
    detail::fail<ValueError>("curriculum: the levels must lie within the difficulties, from ", least, " to ", greatest);
  }
  return levels[static_cast<std::size_t>(std::ranges::lower_bound(last_steps, step) - last_steps.begin())];
}

}  // namespace sampan::data
