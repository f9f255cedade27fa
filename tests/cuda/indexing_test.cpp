#include "reference/indexing.hpp"
#include <algorithm>
#include <cstdint>
#include <numeric>
#include <sampan/engine/cuda.hpp>
#include <sampan/engine/cuda/sort.hpp>
#include <string>
#include <utility>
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
  GpuMerge(const GpuPositions& listed, Index width, const std::vector<float>& listed_values, Index most_rows = no_row)
      : rows(test::unwritten<std::int64_t>(std::min<Index>(std::ssize(listed), most_rows))),
        values(test::unwritten<float>(std::min<Index>(std::ssize(listed), most_rows) * width)) {
    const test::OnGpu gpu_rows(listed);
    const test::OnGpu gpu_values(listed_values);
    launch(Cuda{}, MergeRows<float>{static_cast<Index>(listed.size()), width, gpu_rows.data(), gpu_values.data(),
                                    rows.data(), values.data(), nullptr, 0, most_rows});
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
    check_gpu_picks<float>(seeded, {"test", 2, 3, 200, 40, per_element, nullptr});
    check_gpu_picks<double>(seeded, {"test", 1, 700, 900, 5, per_element, nullptr});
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

TEST_CASE("the GPU adds up runs of every length, with the same bits whether or not it sorts") {
  test::Seeded seeded(323);
  const Index width = 9;
  // On both sides of the length that a team takes over.
  const std::vector<std::pair<Index, Index>> runs{{0, 64},   {1, 65},   {5, 1},   {63, 63},
                                                  {64, 128}, {65, 129}, {190, 2}, {199, GENERATE(191, 1500)}};
  GpuPositions rows;
  for (const auto& [row, length] : runs) rows.insert(rows.end(), length, row);
  const Index count = std::ssize(rows);
  for (Index at = 0; at < count; ++at) std::swap(rows[at], rows[seeded.integer(0, at)]);
  const std::vector<float> values = seeded.values<float>(count * width);
  // With zeros for row 200, the list is long enough to be sorted.
  const Index long_count = 5000;
  GpuPositions long_rows = rows;
  long_rows.resize(long_count, 200);
  std::vector<float> long_values = values;
  long_values.resize(long_count * width);
  const test::OnGpu gpu_rows(long_rows);
  const test::OnGpu gpu_values(long_values);
  const auto scattered = [&](Index entries) {
    const test::OnGpu source(std::vector<float>(201 * width, 1));
    launch(Cuda{}, ScatterAdd<float>{
                       {"test", 1, 201, entries, width, false, gpu_rows.data()}, gpu_values.data(), source.data()});
    return source.read();
  };
  std::vector<float> expected(201 * width, 1);
  launch(Reference{},
         ScatterAdd<float>{{"test", 1, 201, count, width, false, rows.data()}, values.data(), expected.data()});
  const std::vector<float> sums = scattered(count);
  CHECK_CLOSE(sums, expected);
  CHECK_CLOSE(sums, scattered(long_count), 0);

  GpuPositions expected_rows(201);
  launch(Reference{}, MergeRows<float>{count, width, rows.data(), values.data(), expected_rows.data(), expected.data(),
                                       nullptr, 0, 201});
  const GpuMerge merged(rows, width, values, 201);
  CHECK_CLOSE(merged.rows.read(), expected_rows);
  CHECK_CLOSE(merged.values.read(), expected);
  CHECK_CLOSE(merged.values.read(), GpuMerge(long_rows, width, long_values, 201).values.read(), 0);
}

TEST_CASE("merging on the GPU keeps the lowest rows if there are more than it was told") {
  const GpuMerge merged({Index{1} << 50, 4, no_row, 900, 1, 4}, 1, {1, 2, 4, 8, 16, 32}, 3);
  CHECK_CLOSE(merged.rows.read(), {1, 4, 900});
  CHECK_CLOSE(merged.values.read(), {16, 34, 8});
}

TEST_CASE("a long run on the GPU keeps its precision") {
  const Index count = 100000;
  const GpuMerge merged(GpuPositions(count, 7), 1, std::vector<float>(count, 0.1F), 1);
  CHECK_CLOSE(merged.values.read(), {0.1F * count}, 0.2);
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
  const GpuMerge merged({4, -2, 1, 4}, 1, {1, 2, 4, 8}, GENERATE(5, 5000));
  CHECK_THROWS_WITH(merged.rows.read(), ContainsSubstring("found the row -2 at element 1"));
  CHECK_CLOSE(merged.rows.read(), {1, 4, no_row, no_row});
  CHECK_CLOSE(merged.values.read(), {4, 9, 0, 0});
}

}  // namespace sampan::detail
