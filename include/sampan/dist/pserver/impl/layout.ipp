// The bodies of dist/pserver/layout.hpp.
#pragma once

#include <sampan/dist/pserver/layout.hpp>

namespace sampan::detail::pserver {

SAMPAN_BODY bool TensorPlan::is_valid() const {
  constexpr std::int64_t most = std::int64_t{1} << 40;
  const bool is_real = real_bytes == element_bytes && (real_bytes == 4 || real_bytes == 8);
  return rows >= 0 && width >= 0 && element_bytes >= 1 && element_bytes <= 8 && rows <= most && width <= most &&
         (width == 0 || rows <= most / width) && (is_real || (real_bytes == 0 && flags == 0));
}

SAMPAN_BODY Layout::Layout(std::vector<TensorPlan> plans, Index servers) : plans_(std::move(plans)) {
  for (Index tensor = 0; tensor < std::ssize(plans_); ++tensor) {
    cut(tensor, servers);
    starts_.push_back(std::ssize(slices_));
  }
  // Apart, since a table's size says nothing of its traffic.
  deal(true, servers);
  deal(false, servers);
}

SAMPAN_BODY std::span<const Slice> Layout::slices_of(Index tensor) const {
  return {slices_.begin() + starts_[tensor], slices_.begin() + starts_[tensor + 1]};
}

SAMPAN_BODY std::size_t Layout::bytes_of(const Slice& slice) const {
  return static_cast<std::size_t>(slice.rows * plans_[slice.tensor].row_bytes());
}

SAMPAN_BODY void Layout::cut(Index tensor, Index servers) {
  // Smaller slices cost more in messages than they save, and larger ones would not fit into one.
  constexpr Index least_elements = 8192;
  constexpr Index most_bytes = Index{256} << 20;
  const TensorPlan& plan = plans_[tensor];
  if (plan.rows * plan.width == 0) return;
  Index count = std::clamp<Index>(plan.rows * plan.width / least_elements, 1, servers);
  if (!plan.has(TensorPlan::is_sharded)) count = std::max(count, divide_up(plan.rows * plan.row_bytes(), most_bytes));
  const Index rows = divide_up(plan.rows, count);
  for (Index first = 0; first < plan.rows; first += rows) {
    slices_.push_back({tensor, first, std::min(rows, plan.rows - first)});
  }
}

SAMPAN_BODY void Layout::deal(bool sharded, Index servers) {
  std::vector<Slice*> order;
  for (Slice& slice : slices_) {
    if (plans_[slice.tensor].has(TensorPlan::is_sharded) == sharded) order.push_back(&slice);
  }
  std::sort(order.begin(), order.end(), [&](const Slice* a, const Slice* b) {
    return bytes_of(*a) != bytes_of(*b) ? bytes_of(*a) > bytes_of(*b) : a < b;
  });
  std::vector<std::size_t> loads(static_cast<std::size_t>(servers));
  for (Slice* slice : order) {
    slice->server = std::min_element(loads.begin(), loads.end()) - loads.begin();
    loads[slice->server] += bytes_of(*slice);
  }
}

}  // namespace sampan::detail::pserver
