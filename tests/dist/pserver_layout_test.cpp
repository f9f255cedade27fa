#include <algorithm>
#include <random>
#include <sampan/dist/pserver/layout.hpp>

#include "support/catch.hpp"

namespace {

using namespace sampan;
using detail::pserver::Layout;
using detail::pserver::Slice;
using detail::pserver::TensorPlan;

std::vector<Index> layout_rows(Index rows, Index width, Index servers, std::int64_t flags = 0) {
  const Layout layout({{rows, width, 4, 4, flags}}, servers);
  std::vector<Index> counts;
  for (const Slice& slice : layout.slices()) counts.push_back(slice.rows);
  return counts;
}

}  // namespace

TEST_CASE("tensors are cut between rows, into slices of 8192 elements or more") {
  using Rows = std::vector<Index>;
  CHECK(layout_rows(32, 27, 2) == Rows{32});
  CHECK(layout_rows(16383, 1, 2) == Rows{16383});
  CHECK(layout_rows(16384, 1, 2) == Rows{8192, 8192});
  CHECK(layout_rows(1001, 100, 3) == Rows{334, 334, 333});
  CHECK(layout_rows(5, 10000, 4) == Rows{2, 2, 1});
  CHECK(layout_rows(0, 7, 2).empty());
  // Only a table's slices are never sent whole.
  CHECK(layout_rows(1 << 20, 128, 1) == Rows{1 << 19, 1 << 19});
  CHECK(layout_rows(1 << 20, 128, 1, TensorPlan::is_sharded) == Rows{1 << 20});
}

TEST_CASE("slices cover each tensor once, and no server has more than a slice above another") {
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    const auto below = [&](Index limit) { return static_cast<Index>(random() % limit); };
    const Index servers = 1 + below(6);
    std::vector<TensorPlan> plans;
    for (Index i = below(12); i >= 0; --i) {
      plans.push_back({below(900), 1 + below(200), 4, 4, below(3) == 0 ? std::int64_t{TensorPlan::is_sharded} : 0});
    }
    const Layout layout(plans, servers);
    for (const bool sharded : {false, true}) {
      std::vector<std::size_t> loads(servers);
      std::size_t largest = 0;
      for (Index tensor = 0; tensor < std::ssize(plans); ++tensor) {
        if (plans[tensor].has(TensorPlan::is_sharded) != sharded) continue;
        Index next = 0;
        for (const Slice& slice : layout.slices_of(tensor)) {
          REQUIRE(slice.first_row == next);
          next += slice.rows;
          loads.at(slice.server) += layout.bytes_of(slice);
          largest = std::max(largest, layout.bytes_of(slice));
        }
        REQUIRE(next == plans[tensor].rows);
      }
      REQUIRE(std::ranges::max(loads) - std::ranges::min(loads) <= largest);
    }
  }
}
