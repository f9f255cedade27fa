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
  SAMPAN_NOINLINE explicit TimeSteps(const Lengths& lengths)
      : lengths_(lengths), order_(static_cast<std::size_t>(lengths.size())), ranks_(order_.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::stable_sort(order_.begin(), order_.end(), [&](Index a, Index b) { return lengths[a] > lengths[b]; });
    for (Index rank = 0; rank < sequences(); ++rank) ranks_[order_[rank]] = rank;
    for (Index reaching = sequences(); reaching > 0;) {
      if (lengths[order_[reaching - 1]] > steps()) {
        starts_.push_back(starts_.back() + reaching);
      } else {
        --reaching;
      }
    }
  }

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
  std::vector<Index> by_rank(Index base) const {
    std::vector<Index> all = order_;
    for (Index& sequence : all) sequence += base;
    return all;
  }

  /// For each packed row, its item.
  std::vector<Index> packed_items(bool reverse) const {
    std::vector<Index> items(static_cast<std::size_t>(rows()));
    for_each_item(reverse, [&](Index item, Index step, Index rank) { items[starts_[step] + rank] = item; });
    return items;
  }

  /// For each item, the state row after it.
  std::vector<Index> item_states(bool reverse) const {
    std::vector<Index> states(static_cast<std::size_t>(rows()));
    for_each_item(reverse, [&](Index item, Index step, Index rank) { states[item] = state_after(step + 1) + rank; });
    return states;
  }

  /// For each packed row, the state row before it.
  std::vector<Index> earlier_states() const {
    std::vector<Index> states(static_cast<std::size_t>(rows()));
    for_each_item(false,
                  [&](Index, Index step, Index rank) { states[starts_[step] + rank] = state_after(step) + rank; });
    return states;
  }

  /// For each sequence, its last state row, plus `base`. That of an empty one is its initial state.
  std::vector<Index> final_states(Index base) const {
    std::vector<Index> states = ranks_;
    for (Index i = 0; i < sequences(); ++i) states[i] += base + state_after(lengths_[i]);
    return states;
  }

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
