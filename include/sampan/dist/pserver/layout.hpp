// Which server keeps which rows of which tensor. Every process works it out for itself, from the same plans.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <sampan/core/element.hpp>
#include <sampan/core/random.hpp>
#include <span>
#include <vector>

namespace sampan::detail::pserver {

/// A tensor as a matrix. All members have eight bytes, because it is sent as it is.
struct TensorPlan {
  enum Flag : std::int64_t { is_parameter = 1, is_optimized = 2, is_sharded = 4, starts_normal = 8 };

  std::int64_t rows = 0;
  std::int64_t width = 0;
  std::int64_t element_bytes = 0;
  std::int64_t real_bytes = 0;  ///< the same for float and double, else zero
  std::int64_t flags = 0;
  // How a sharded table starts: the bounds of a uniform draw, or the mean and the deviation of a normal one.
  double first = 0;
  double second = 0;
  RandomState random{};

  bool has(Flag flag) const { return (flags & flag) != 0; }
  std::int64_t row_bytes() const { return width * element_bytes; }

  bool is_valid() const {
    constexpr std::int64_t most = std::int64_t{1} << 40;
    const bool is_real = real_bytes == element_bytes && (real_bytes == 4 || real_bytes == 8);
    return rows >= 0 && width >= 0 && element_bytes >= 1 && element_bytes <= 8 && rows <= most && width <= most &&
           (width == 0 || rows <= most / width) && (is_real || (real_bytes == 0 && flags == 0));
  }
};

struct Slice {
  Index tensor;
  Index first_row;
  Index rows;
  Index server = 0;
};

class Layout {
 public:
  Layout() = default;
  Layout(std::vector<TensorPlan> plans, Index servers) : plans_(std::move(plans)) {
    for (Index tensor = 0; tensor < std::ssize(plans_); ++tensor) {
      cut(tensor, servers);
      starts_.push_back(std::ssize(slices_));
    }
    // Apart, since a table's size says nothing of its traffic.
    deal(true, servers);
    deal(false, servers);
  }

  const std::vector<TensorPlan>& plans() const { return plans_; }
  const std::vector<Slice>& slices() const { return slices_; }
  /// In the order of their rows. An empty tensor has none.
  std::span<const Slice> slices_of(Index tensor) const {
    return {slices_.begin() + starts_[tensor], slices_.begin() + starts_[tensor + 1]};
  }
  Index number_of(const Slice& slice) const { return &slice - slices_.data(); }
  std::size_t bytes_of(const Slice& slice) const {
    return static_cast<std::size_t>(slice.rows * plans_[slice.tensor].row_bytes());
  }

 private:
  void cut(Index tensor, Index servers) {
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

  /// The largest first, each to the server that has least.
  void deal(bool sharded, Index servers) {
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

  std::vector<TensorPlan> plans_;
  std::vector<Slice> slices_;
  std::vector<Index> starts_{0};
};

}  // namespace sampan::detail::pserver
