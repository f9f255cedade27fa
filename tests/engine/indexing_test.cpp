#include "reference/indexing.hpp"
#include <array>
#include <cstdint>
#include <sampan/engine/cpu/indexing.hpp>
#include <utility>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

/// Outer, extent, count and inner.
using PickSizes = std::array<Index, 4>;

// The values are small whole numbers, so that sums are exact.
template <class T>
void check_picks(const PickSizes& sizes, std::initializer_list<int> threads = {1}) {
  test::Seeded seeded(14);
  const Index picked_size = sizes[0] * sizes[2] * sizes[3];
  const std::vector<T> source = seeded.integers<T>(sizes[0] * sizes[1] * sizes[3], -99, 99);
  const std::vector<T> added = seeded.integers<T>(picked_size, -99, 99);
  for (const bool per_element : {false, true}) {
    CAPTURE(sizes[0], sizes[1], sizes[2], sizes[3], per_element);
    const auto positions = seeded.integers<std::int64_t>(per_element ? picked_size : sizes[2], 0, sizes[1] - 1);
    const Picks picks{"pick", sizes[0], sizes[1], sizes[2], sizes[3], per_element, positions.data()};
    const auto solve = [&](auto device) {
      std::pair out{test::unwritten<T>(picked_size), source};
      launch(device, Gather<T>{picks, source.data(), out.first.data()});
      if constexpr (Floating<T>) launch(device, ScatterAdd<T>{picks, added.data(), out.second.data()});
      return out;
    };
    if constexpr (Floating<T>) {
      const auto average = [&](auto device) {
        std::vector<T> out = source;
        launch(device, ScatterAdd<T>{.picks = picks, .picked = added.data(), .source = out.data(), .averages = true});
        return out;
      };
      if (per_element)
        test::for_each_configuration(threads, [&] { CHECK_CLOSE(average(Cpu{}), average(Reference{})); });
    }
    const auto expected = solve(Reference{});
    test::for_each_configuration(threads, [&] {
      const auto actual = solve(Cpu{});
      CHECK_CLOSE(actual.first, expected.first, 0);
      CHECK_CLOSE(actual.second, expected.second, 0);
    });
  }
}

template <class T>
void check_merged_rows(Index width, const std::vector<std::int64_t>& rows, std::initializer_list<int> threads = {1}) {
  const auto count = static_cast<Index>(rows.size());
  CAPTURE(count, width);
  const std::vector<T> values = test::Seeded(15).integers<T>(count * width, -99, 99);
  const std::vector<std::int64_t> sources = test::Seeded(16).integers<std::int64_t>(count, 0, count / 2);
  const auto solve = [&](auto device, const std::int64_t* shared) {
    std::pair out{std::vector<std::int64_t>(rows.size(), -1), test::unwritten<T>(count * width)};
    launch(device,
           MergeRows<T>{count, width, rows.data(), values.data(), out.first.data(), out.second.data(), shared, count});
    return out;
  };
  for (const std::int64_t* shared : {static_cast<const std::int64_t*>(nullptr), sources.data()}) {
    const auto expected = solve(Reference{}, shared);
    test::for_each_configuration(threads, [&] {
      const auto actual = solve(Cpu{}, shared);
      CHECK_CLOSE(actual.first, expected.first);
      CHECK_CLOSE(actual.second, expected.second, 0);
    });
  }
}

TEMPLATE_TEST_CASE("gather and scatter agree with their references", "", float, double, bfloat16, float16, std::int8_t,
                   std::int64_t) {
  for (const PickSizes& sizes : {PickSizes{0, 3, 2, 2},
                                 {2, 0, 0, 2},
                                 {2, 3, 0, 2},
                                 {2, 3, 2, 0},
                                 {1, 1, 1, 1},
                                 {3, 5, 11, 1},
                                 {1, 7, 20, 37},
                                 {3, 4, 6, 5},
                                 {2, 9, 150, 3},
                                 {3, 700, 130, 1},
                                 {2, 5, 9, 131},
                                 {1, 2, 300, 128},
                                 {9, 3, 2100, 1},
                                 {2, 3, 5, 2},
                                 {2, 3, 5, 12}}) {
    check_picks<TestType>(sizes);
  }
}

TEMPLATE_TEST_CASE("merging rows agrees with its reference", "", float, double, bfloat16, float16) {
  test::Seeded seeded(16);
  for (const Index width : {0, 1, 19}) {
    check_merged_rows<TestType>(width, {});
    check_merged_rows<TestType>(width, {0, 0, 0});
    check_merged_rows<TestType>(width, {1 << 24, 256, no_row - 1, 1, 1 << 24, 0, no_row, 255, 256});
    for (const Index last : {9, 300, 100000})
      check_merged_rows<TestType>(width, seeded.integers<std::int64_t>(70, 0, last));
  }
}

TEST_CASE("indexing agrees with its references on several threads", "[threads]") {
  for (const PickSizes& sizes : {PickSizes{1, 50, 1409, 35}, {5, 7, 2203, 3}, {1, 2, 25013, 1}})
    check_picks<float>(sizes, {1, 2, 3});
  for (const PickSizes& sizes : {PickSizes{2, 9, 130, 131}, {2, 50, 801, 35}, {31, 7, 1801, 1}})
    check_picks<bfloat16>(sizes, {1, 2, 3});
  check_merged_rows<float>(35, test::Seeded(17).integers<std::int64_t>(761, 0, 600), {1, 2, 3});
}

TEST_CASE("picks can share their 16-bit rows") {
  test::Seeded seeded(18);
  const auto positions = seeded.integers<std::int64_t>(20, 0, 6);
  const auto shared = seeded.integers<std::int64_t>(20, 0, 2);
  for (const Index width : {5, 133}) {
    const std::vector<float16> rows = seeded.integers<float16>(3 * width, -99, 99);
    const auto solve = [&](auto device) {
      std::vector<float16> sums(static_cast<std::size_t>(7 * width), float16(1));
      launch(device,
             ScatterAdd<float16>{
                 {"pick", 1, 7, 20, width, false, positions.data()}, rows.data(), sums.data(), shared.data(), 3});
      return sums;
    };
    test::for_each_instruction_set([&] { CHECK_CLOSE(solve(Cpu{}), solve(Reference{}), 0); });
  }
}

TEST_CASE("values for one position are added in the order in which they stand") {
  // The 1 is lost unless it comes after both large values.
  const std::vector<float> values{1e10F, 1, -1e10F, 1e10F, 1, -1e10F};
  const std::vector<std::int64_t> rows{1, 0, 1, 0, 1, 0};
  std::vector<float> sums{0, 0};
  launch(Cpu{}, ScatterAdd<float>{{"scatter", 1, 2, 6, 1, false, rows.data()}, values.data(), sums.data()});
  CHECK(sums == std::vector<float>{0, 1});

  std::vector<std::int64_t> merged_rows(6);
  std::vector<float> merged = test::unwritten<float>(6);
  launch(Cpu{}, MergeRows<float>{6, 1, rows.data(), values.data(), merged_rows.data(), merged.data()});
  CHECK(merged == std::vector<float>{0, 1, 0, 0, 0, 0});
}

TEST_CASE("a position out of range is refused before anything is written") {
  const std::vector<float> ones(8, 1);
  std::vector<float> out(8, 5);
  for (const std::int64_t bad : {4, -1}) {
    for (const bool per_element : {false, true}) {
      std::vector<std::int64_t> positions(per_element ? 8 : 4);
      positions.back() = bad;
      const Picks picks{"embedding", 1, 4, 4, 2, per_element, positions.data()};
      const std::string message = text("embedding: found the index ", bad, " at element ", positions.size() - 1,
                                       " of the indices, but they must be in [0, 4)");
      CHECK_THROWS_AS(launch(Cpu{}, Gather<float>{picks, ones.data(), out.data()}), ValueError);
      CHECK_THROWS_WITH(launch(Cpu{}, ScatterAdd<float>{picks, ones.data(), out.data()}), message);
    }
  }
  const std::vector<std::int64_t> rows{1, -3};
  std::vector<std::int64_t> merged_rows{7, 7};
  CHECK_THROWS_WITH(launch(Cpu{}, MergeRows<float>{2, 4, rows.data(), ones.data(), merged_rows.data(), out.data()}),
                    ContainsSubstring("the row -3 at element 1"));
  CHECK(merged_rows == std::vector<std::int64_t>{7, 7});
  CHECK(out == std::vector<float>(8, 5));
}

}  // namespace
}  // namespace sampan::detail
