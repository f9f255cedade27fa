// What the labels of a training file mean. A saved model keeps it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sampan::text {

/// The scores that a model learns as 0 and as 1.
struct ScoreRange {
  double lowest = 0;
  double highest = 1;

  friend bool operator==(const ScoreRange&, const ScoreRange&) = default;
};

/// Both are empty if the labels are class numbers, or if there are none.
struct PairLabels {
  std::vector<std::string> names{};  ///< of the classes, from 0
  std::optional<ScoreRange> scores{};

  friend bool operator==(const PairLabels&, const PairLabels&) = default;
};

}  // namespace sampan::text
