#include "reference/top_k.hpp"
#include <array>
#include <cstdint>
#include <sampan/engine/cpu/top_k.hpp>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

template <class T>
void check_top_k(Index rows, Index columns, Index k, const std::vector<T>& x,
                 std::initializer_list<int> threads = {1}) {
  for (const bool largest : {true, false}) {
    CAPTURE(rows, columns, k, largest);
    const auto solve = [&](auto device) {
      std::vector<std::int64_t> positions(static_cast<std::size_t>(rows * k), -1);
      launch(device, TopK<T>{rows, columns, k, largest, x.data(), positions.data()});
      return positions;
    };
    const std::vector<std::int64_t> expected = solve(Reference{});
    test::for_each_configuration(threads, [&] { CHECK_CLOSE(solve(Cpu{}), expected); });
  }
}

TEMPLATE_TEST_CASE("top-k agrees with its reference", "", float, double, bfloat16, float16, std::uint8_t,
                   std::int64_t) {
  test::Seeded seeded(7);
  for (const auto& [rows, columns, k] : {std::array<Index, 3>{0, 4, 1},
                                         {3, 0, 0},
                                         {3, 4, 0},
                                         {2, 1, 1},
                                         {9, 10, 1},
                                         {9, 65, 1},
                                         {9, 211, 1},
                                         {5, 13, 2},
                                         {5, 13, 13},
                                         {5, 32, 4},
                                         {4, 61, 61},
                                         {3, 128, 128},
                                         {3, 129, 129},
                                         {3, 150, 7},
                                         {3, 150, 40},
                                         {2, 300, 300}}) {
    check_top_k(rows, columns, k, seeded.values<TestType>(rows * columns, -100, 200));
    check_top_k(rows, columns, k, seeded.integers<TestType>(rows * columns, 1, 40));
  }
}

TEST_CASE("top-k agrees with its reference on several threads", "[threads]") {
  const std::vector<float> x = test::Seeded(8).values<float>(251 * 203);
  for (const Index k : {1, 3}) check_top_k(251, 203, k, x, {1, 2, 3});
}

TEST_CASE("top-k counts NaN as the largest value") {
  const auto nan = static_cast<float>(test::not_a_number);
  const std::array x{1.0F, nan, highest<float>, -0.0F, nan, 0.0F, lowest<float>};
  std::array<std::int64_t, 7> positions{};
  launch(Cpu{}, TopK<float>{1, 7, 7, true, x.data(), positions.data()});
  CHECK(positions == std::array<std::int64_t, 7>{1, 4, 2, 0, 3, 5, 6});
  launch(Cpu{}, TopK<float>{1, 7, 7, false, x.data(), positions.data()});
  CHECK(positions == std::array<std::int64_t, 7>{6, 3, 5, 0, 2, 1, 4});

  test::Seeded seeded(9);
  for (const float special : {nan, highest<float>, lowest<float>}) {
    std::vector<float> rows = seeded.values<float>(20 * 150);
    std::fill_n(rows.begin(), 150, special);
    for (int i = 0; i < 40; ++i) rows[seeded.integer(0, 20 * 150 - 1)] = special;
    for (int i = 0; i < 200; ++i) rows[seeded.integer(150, 20 * 150 - 1)] = i % 2 == 0 ? 0.0F : -0.0F;
    for (const Index k : {1, 4, 150}) check_top_k(20, 150, k, rows);
    for (const Index k : {1, 4, 30}) check_top_k(100, 30, k, rows);
  }
}

}  // namespace
}  // namespace sampan::detail
