// The bodies of ops/time_steps.hpp.
#pragma once

#include <sampan/ops/time_steps.hpp>

namespace sampan::detail {

SAMPAN_BODY SAMPAN_NOINLINE TimeSteps::TimeSteps(const Lengths& lengths)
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

SAMPAN_BODY std::vector<Index> TimeSteps::by_rank(Index base) const {
  std::vector<Index> all = order_;
  for (Index& sequence : all) sequence += base;
  return all;
}

SAMPAN_BODY std::vector<Index> TimeSteps::packed_items(bool reverse) const {
  std::vector<Index> items(static_cast<std::size_t>(rows()));
  for_each_item(reverse, [&](Index item, Index step, Index rank) { items[starts_[step] + rank] = item; });
  return items;
}

SAMPAN_BODY std::vector<Index> TimeSteps::item_states(bool reverse) const {
  std::vector<Index> states(static_cast<std::size_t>(rows()));
  for_each_item(reverse, [&](Index item, Index step, Index rank) { states[item] = state_after(step + 1) + rank; });
  return states;
}

SAMPAN_BODY std::vector<Index> TimeSteps::earlier_states() const {
  std::vector<Index> states(static_cast<std::size_t>(rows()));
  for_each_item(false, [&](Index, Index step, Index rank) { states[starts_[step] + rank] = state_after(step) + rank; });
  return states;
}

SAMPAN_BODY std::vector<Index> TimeSteps::final_states(Index base) const {
  std::vector<Index> states = ranks_;
  for (Index i = 0; i < sequences(); ++i) states[i] += base + state_after(lengths_[i]);
  return states;
}

}  // namespace sampan::detail
