// Sequences regrouped by time step, so that a step is one product over exactly the sequences that reach it.
#pragma once

#include <algorithm>
#include <numeric>
#include <sampan/tensor/lengths.hpp>
#include <vector>

namespace sampan::detail {

/// The longest sequence has rank 0. *Packed* rows go step by step, and by rank within a step. *State* rows are the
/// initial states by rank, followed by the state after each packed row.
class TimeSteps {
 public:
  explicit TimeSteps(const Lengths& lengths);

  Index sequences() const { return lengths_.size(); }
  Index steps() const { return std::ssize(starts_) - 1; }
  Index rows() const { return lengths_.total(); }
  Index state_rows() const { return sequences() + rows(); }

  /// The first packed row of each step, and then their number.
  const std::vector<Index>& starts() const { return starts_; }
  /// How many sequences reach this step.
  Index active(Index step) const { return starts_[step + 1] - starts_[step]; }
  Index first_row(Index step) const { return starts_[step]; }
  /// The state row of rank 0 once it has made this many steps.
  Index state_after(Index made) const { return made == 0 ? 0 : sequences() + starts_[made - 1]; }

  /// For each rank, its sequence, plus `base`.
  std::vector<Index> by_rank(Index base) const;

  /// For each packed row, its item.
  std::vector<Index> packed_items(bool reverse) const;

  /// For each item, the state row after it.
  std::vector<Index> item_states(bool reverse) const;

  /// For each packed row, the state row before it.
  std::vector<Index> earlier_states() const;

  /// For each sequence, its last state row, plus `base`. That of an empty one is its initial state.
  std::vector<Index> final_states(Index base) const;

 private:
  template <class Visit>
  void for_each_item(bool reverse, const Visit& visit) const {
    for (Index i = 0; i < sequences(); ++i) {
      const Index length = lengths_[i];
      for (Index step = 0; step < length; ++step) {
        visit(lengths_.offsets()[i] + (reverse ? length - 1 - step : step), step, ranks_[i]);
      }
    }
  }

  Lengths lengths_;
  std::vector<Index> order_;
  std::vector<Index> ranks_;
  std::vector<Index> starts_{0};
};

}  // namespace sampan::detail

#if !defined(SAMPAN_COMPILED)
#include <sampan/ops/impl/time_steps.ipp>
#endif
