// Matching a detector's priors with the true boxes. A box is four numbers: xmin, ymin, xmax, ymax.
#pragma once

#include <concepts>
#include <cstdint>
#include <sampan/core/element.hpp>

namespace sampan::detail {

/// Calls `body(i)` for each i in [0, count), in any order and side by side: for work that is too irregular for lanes.
/// The body holds values and pointers, and its call operator is SAMPAN_HD.
template <class Body>
struct EachItem {
  Body body;
  Index count;
  Index work_per_item;  ///< roughly, in simple operations
};

/// A ValueError unless every coordinate is finite and every label is in [1, classes).
template <std::floating_point C>
struct CheckTruths {
  const char* operation;
  Index count;
  Index classes;
  const C* boxes;              ///< [count, 4]
  const std::int64_t* labels;  ///< [count]; optional
};

inline constexpr std::int64_t unmatched_prior = -1;
inline constexpr float least_bipartite_overlap = 1e-6F;

/// In each image, first pairs the free truth and the free prior of the largest IoU, again and again, while that is at
/// least `least_bipartite_overlap`; ties go to the lowest prior, then the lowest truth. Each prior that is still free
/// then takes its best truth, the lowest of equals, if their IoU is at least `threshold`.
template <std::floating_point C>
struct MatchPriors {
  Index images;
  Index prior_count;
  Index truth_count;
  float threshold;        ///< positive
  const Index* offsets;   ///< [images + 1]: where each image's truths start
  const C* truths;        ///< [truth_count, 4]
  const C* priors;        ///< [prior_count, 4]
  std::int64_t* matches;  ///< [images, prior_count]: a truth's place in its image, or `unmatched_prior`
};

/// In each image, chooses the floor(ratio * matched priors) unmatched ones of the largest loss, or all of them if there
/// are fewer. NaN counts as infinity, and ties go to the lowest prior.
template <std::floating_point C>
struct MineNegatives {
  Index images;
  Index prior_count;
  double ratio;                 ///< finite and not negative
  const std::int64_t* matches;  ///< [images, prior_count]; negative for an unmatched prior
  const C* losses;              ///< [images, prior_count]
  std::uint8_t* chosen;         ///< [images, prior_count]: 0 or 1
};

}  // namespace sampan::detail
