// The SSD loss's EachItem bodies. An item is one prior of one image.
#pragma once

#include <cstdint>
#include <sampan/engine/functors/losses.hpp>
#include <sampan/engine/functors/matching.hpp>

namespace sampan::detail::functor {

/// The target of a prior that is neither a positive nor a hard negative.
inline constexpr std::int64_t ignored_prior = -1;

/// Gives each prior its truth's label, or the background's.
struct LabelPriors {
  Index prior_count;
  Index classes;
  const Index* offsets;
  const std::int64_t* labels;
  const std::int64_t* matches;
  std::int64_t* targets;

  SAMPAN_HD void operator()(Index at) const {
    const std::int64_t label = matches[at] >= 0 ? labels[offsets[at / prior_count] + matches[at]] : 0;
    // A GPU reports a bad label only later.
    targets[at] = label > 0 && label < classes ? label : 0;
  }
};

/// The smooth-L1 term of the positives.
template <class T, class C = Compute<T>>
struct LocationTerm {
  PriorCoding<C> coding;
  C weight;
  const Index* offsets;
  const float* truths;
  const std::int64_t* matches;
  const T* locations;

  SAMPAN_HD C predicted(Index at, int coordinate) const { return convert<C>(locations[at * 4 + coordinate]); }
  /// For a matched prior.
  SAMPAN_HD AxisPair<C> wanted(Index at, int axis) const {
    const float* const truth = truths + (offsets[at / coding.count] + matches[at]) * 4;
    return coding.coder(at % coding.count, axis).encode({truth[axis], truth[axis + 2]});
  }
};

/// Writes each prior's share of the loss and of its weight, and takes the easy negatives out of `targets`. A NaN
/// reaches the loss even from a prior that does not count, so that a diverged network is noticed.
template <class T, class C = Compute<T>>
struct SsdTerms {
  LocationTerm<T> location;
  C confidence_weight;
  const std::uint8_t* hard;
  const C* entropies;
  std::int64_t* targets;
  C* terms;
  C* positives;

  SAMPAN_HD void operator()(Index at) const {
    const bool positive = location.matches[at] >= 0;
    const bool counts = positive || hard[at] != 0;
    C term = counts || is_not_a_number(entropies[at]) ? confidence_weight * entropies[at] : C{0};
    for (int axis = 0; axis < 2; ++axis) {
      const C centre = location.predicted(at, axis);
      const C size = location.predicted(at, axis + 2);
      if (positive) {
        const AxisPair<C> wanted = location.wanted(at, axis);
        const SmoothL1 distance{1};
        term +=
            location.weight *
            (distance(Lane<C>(centre), Lane<C>(wanted.first)) + distance(Lane<C>(size), Lane<C>(wanted.second))).value;
      } else if (is_not_a_number(centre) || is_not_a_number(size)) {
        term += centre + size;
      }
    }
    if (!counts) targets[at] = ignored_prior;
    terms[at] = term;
    positives[at] = positive ? 1 : 0;
  }
};

template <class T, class C = Compute<T>>
struct SsdLocationGradient {
  LocationTerm<T> location;
  const C* dsum;  ///< one value: the gradient of the sum of all terms
  T* dlocations;

  SAMPAN_HD void operator()(Index at) const {
    for (int axis = 0; axis < 2; ++axis) {
      AxisPair<C> gradient{0, 0};
      if (location.matches[at] >= 0) {
        const AxisPair<C> wanted = location.wanted(at, axis);
        gradient = {slope(location.predicted(at, axis), wanted.first),
                    slope(location.predicted(at, axis + 2), wanted.second)};
      }
      dlocations[at * 4 + axis] = convert<T>(gradient.first);
      dlocations[at * 4 + axis + 2] = convert<T>(gradient.second);
    }
  }

  SAMPAN_HD C slope(C predicted, C wanted) const {
    return SmoothL1{1}.backward_left(Lane<C>(predicted), Lane<C>(wanted), Lane<C>(*dsum * location.weight)).value;
  }
};

/// `value` over a count, where a count of zero divides by one.
struct PerPositive {
  template <class L>
  SAMPAN_HD L operator()(const L& value, const L& positives) const {
    return value / max(positives, L(1));
  }
};

}  // namespace sampan::detail::functor
