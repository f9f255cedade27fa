// How a curriculum's difficulty rises with the step, which counts from 1.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <sampan/core/error.hpp>
#include <vector>

namespace sampan::data {

/// The difficulty at a step, given the least and the greatest. It must depend on nothing else, and its result is
/// brought within those two.
using Pacing = std::function<Index(Index step, Index least, Index greatest)>;

/// least + (greatest - least) (step / total_steps)^(1 / degree), rounded down to a multiple of `granularity`. From
/// `total_steps` on it is the greatest.
struct RootPacing {
  Index total_steps = 1;
  Index granularity = 1;
  double degree = 2;

  Index operator()(Index step, Index least, Index greatest) const;
};

/// A RootPacing of degree 1.
struct LinearPacing {
  Index total_steps = 1;
  Index granularity = 1;

  Index operator()(Index step, Index least, Index greatest) const;
};

/// `levels[i]` up to and including `last_steps[i]`, and then the last level.
struct DiscretePacing {
  std::vector<Index> levels;
  std::vector<Index> last_steps;

  Index operator()(Index step, Index least, Index greatest) const;
};

}  // namespace sampan::data

#if !defined(SAMPAN_COMPILED)
#include <sampan/data/impl/pacing.ipp>
#endif
