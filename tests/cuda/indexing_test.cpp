#include "reference/indexing.hpp"
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <sampan/engine/cuda.hpp>
#include <sampan/engine/cuda/sort.hpp>
#include <string>
#include <vector>

#include "support/gpu_check.hpp"

namespace sampan::detail {
namespace {

using GpuPositions = std::vector<std::int64_t>;

template <class T>
void check_gpu_picks(test::Seeded& seeded, Picks picks) {
  CAPTURE(picks.outer, picks.extent, picks.count, picks.inner, picks.per_element);
  const Index size = picks.outer * picks.count * picks.inner;
  const GpuPositions positions =
      seeded.integers<std::int64_t>(picks.per_element ? size : picks.count, 0, picks.extent - 1);
  const test::OnGpu gpu_positions(positions);
  Picks gpu_picks = picks;
  picks.positions = positions.data();
  gpu_picks.positions = gpu_positions.data();

  std::vector<T> source = seeded.integers<T>(picks.outer * picks.extent * picks.inner, -99, 99);
  std::vector<T> picked = test::unwritten<T>(size);
  const test::OnGpu gpu_source(source);
  const test::OnGpu gpu_picked(picked);
  launch(Reference{}, Gather<T>{picks, source.data(), picked.data()});
  launch(Cuda{}, Gather<T>{gpu_picks, gpu_source.data(), gpu_picked.data()});
  CHECK_CLOSE(gpu_picked.read(), picked, 0);

  const std::vector<T> added = seeded.integers<T>(size, -99, 99);
  const test::OnGpu gpu_added(added);
  launch(Reference{}, ScatterAdd<T>{picks, added.data(), source.data()});
  launch(Cuda{}, ScatterAdd<T>{gpu_picks, gpu_added.data(), gpu_source.data()});
  CHECK_CLOSE(gpu_source.read(), source, 0);
}

/// Queues the merge.
struct GpuMerge {
  GpuMerge(const GpuPositions& listed, Index width, const std::vector<float>& listed_values)
      : rows(test::unwritten<std::int64_t>(static_cast<Index>(listed.size()))),
        values(test::unwritten<float>(static_cast<Index>(listed_values.size()))) {
    const test::OnGpu gpu_rows(listed);
    const test::OnGpu gpu_values(listed_values);
    launch(Cuda{}, MergeRows<float>{static_cast<Index>(listed.size()), width, gpu_rows.data(), gpu_values.data(),
                                    rows.data(), values.data()});
  }

  test::OnGpu<std::int64_t> rows;
  test::OnGpu<float> values;
};

}  // namespace

TEST_CASE("the GPU's sort is stable, and orders keys by their sign and all their bits") {
  test::Seeded seeded(320);
  GpuPositions choices{lowest<Index>, -1, 0, highest<Index>};
  for (int bit = 0; bit < 63; ++bit) choices.insert(choices.end(), {Index{1} << bit, -(Index{1} << bit)});
  for (const std::size_t count : {0U, 1U, 2U, 257U, 20000U}) {
    CAPTURE(count);
    GpuPositions keys(count);
    for (std::int64_t& key : keys) key = choices[seeded.bits() % choices.size()];
    std::vector<Index> places(count);
    std::iota(places.begin(), places.end(), 0);
    const test::OnGpu gpu_keys(keys);
    const test::OnGpu gpu_places(places);
    nvidia::sort_places(Cuda{}, nvidia::KeyedPlaces{gpu_keys.data(), gpu_places.data()}, std::ssize(keys));
    std::stable_sort(places.begin(), places.end(), [&](Index a, Index b) { return keys[a] < keys[b]; });
    std::sort(keys.begin(), keys.end());
    CHECK_CLOSE(gpu_keys.read(), keys);
    CHECK_CLOSE(gpu_places.read(), places);
  }
}

TEST_CASE("gather and scatter-add on the GPU agree with the reference") {
  test::Seeded seeded(321);
  for (const bool per_element : {false, true}) {
    for (int trial = 0; trial < 60; ++trial) {
      const Picks picks{
          "test", seeded.integer(0, 4), seeded.integer(1, 9), seeded.integer(0, 6), seeded.integer(0, 5), per_element,
          nullptr};
      check_gpu_picks<float>(seeded, picks);
    }
    // Long enough for the sort to take several tiles, and with sums that are wrong if they are rounded on the way.
    check_gpu_picks<bfloat16>(seeded, {"test", 2, 40, 5000, 3, per_element, nullptr});
  }
}

TEST_CASE("merging rows on the GPU agrees with the reference") {
  test::Seeded seeded(322);
  for (const Index count : {0, 1, 2, 50, 5000}) {
    for (const Index width : {0, 1, 5}) {
      for (const Index last_row : {Index{0}, Index{30}, Index{1} << 50}) {
        CAPTURE(count, width, last_row);
        const GpuPositions rows = seeded.integers<std::int64_t>(count, 0, last_row);
        const std::vector<float> values = seeded.integers<float>(count * width, -99, 99);
        GpuPositions expected_rows(rows.size());
        std::vector<float> expected(values.size());
        launch(Reference{},
               MergeRows<float>{count, width, rows.data(), values.data(), expected_rows.data(), expected.data()});
        const GpuMerge merged(rows, width, values);
        CHECK_CLOSE(merged.rows.read(), expected_rows);
        CHECK_CLOSE(merged.values.read(), expected, 0);

        const GpuMerge again(expected_rows, width, expected);
        CHECK_CLOSE(again.rows.read(), expected_rows);
        CHECK_CLOSE(again.values.read(), expected, 0);
      }
    }
  }
}

TEST_CASE("the GPU adds values for one place in the order in which they stand") {
  const Index count = 6000;
  test::Seeded seeded(323);
  const GpuPositions rows = seeded.integers<std::int64_t>(count, 0, 2);
  const std::vector<float> values = seeded.values<float>(count);
  std::vector<float> sums(3);
  const test::OnGpu source(sums);
  // Each block of 128 terms is added to the total, and what that rounds away starts the next block.
  for (Index row = 0; row < 3; ++row) {
    float block = 0;
    for (Index at = 0, terms = 0; at < count; ++at) {
      if (rows[at] != row) continue;
      block += values[at];
      if (++terms % 128 != 0) continue;
      const float before = sums[row];
      sums[row] += block;
      block -= sums[row] - before;
    }
    sums[row] += block;
  }

  const test::OnGpu gpu_rows(rows);
  const test::OnGpu gpu_values(values);
  launch(Cuda{}, ScatterAdd<float>{{"test", 1, 3, count, 1, false, gpu_rows.data()}, gpu_values.data(), source.data()});
  CHECK_CLOSE(source.read(), sums, 0);
  sums.resize(count);
  CHECK_CLOSE(GpuMerge(rows, 1, values).values.read(), sums, 0);
}

TEST_CASE("a bad position on the GPU is reported at the next read, and is not followed") {
  for (const std::int64_t bad : {Index{-1}, Index{3}, lowest<Index>, highest<Index>}) {
    for (const bool per_element : {false, true}) {
      CAPTURE(bad, per_element);
      const std::string message = text("pick: found the index ", bad, " at element 1, but it must be in [0, 3)");
      const test::OnGpu positions(GpuPositions{2, bad, 2});
      const Picks picks{"pick", 1, 3, 3, 1, per_element, positions.data()};
      const test::OnGpu source(std::vector<float>{1, 2, 3});
      const test::OnGpu picked(test::unwritten<float>(3));

      launch(Cuda{}, Gather<float>{picks, source.data(), picked.data()});
      CHECK_THROWS_WITH(picked.read(), ContainsSubstring(message));
      CHECK_CLOSE(picked.read(), {3, 0, 3});

      launch(Cuda{}, ScatterAdd<float>{picks, picked.data(), source.data()});
      CHECK_THROWS_WITH(source.read(), ContainsSubstring(message));
      CHECK_CLOSE(source.read(), {1, 2, 9});
    }
  }
}

TEST_CASE("a bad position on the GPU is reported even if the rows are empty") {
  const test::OnGpu positions(GpuPositions{0, 5});
  const Picks picks{"pick", 1, 3, 2, 0, false, positions.data()};
  launch(Cuda{}, Gather<float>{picks, nullptr, nullptr});
  CHECK_THROWS_AS(gpu::synchronize(), ValueError);
  launch(Cuda{}, ScatterAdd<float>{picks, nullptr, nullptr});
  CHECK_THROWS_AS(gpu::synchronize(), ValueError);
}

TEST_CASE("merging on the GPU reports a negative row and leaves it out") {
  const GpuMerge merged({4, -2, 1, 4}, 1, {1, 2, 4, 8});
  CHECK_THROWS_WITH(merged.rows.read(), ContainsSubstring("found the row -2 at element 1"));
  CHECK_CLOSE(merged.rows.read(), {1, 4, no_row, no_row});
  CHECK_CLOSE(merged.values.read(), {4, 9, 0, 0});
}

}  // namespace sampan::detail
