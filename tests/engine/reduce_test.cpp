#include "reference/reduce.hpp"
#include <array>
#include <cstdint>
#include <sampan/engine/cpu/reduce.hpp>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

/// Outer, extent and inner.
using ReduceSizes = std::array<Index, 3>;

template <class Reducer, class T, class Out = T>
void check_reducer(const ReduceSizes& sizes, const T* x, std::initializer_list<int> threads = {1}) {
  CAPTURE(sizes[0], sizes[1], sizes[2], Reducer::template identity<double>);
  const auto solve = [&](auto device) {
    std::vector<Out> y = test::unwritten<Out>(sizes[0] * sizes[2]);
    launch(device, Reduce<Reducer, T, Out>{sizes[0], sizes[1], sizes[2], x, y.data()});
    return y;
  };
  const std::vector<Out> expected = solve(Reference{});
  test::for_each_configuration(threads, [&] { CHECK_CLOSE(solve(Cpu{}), expected, 0); });
}

// Sums of small whole numbers are exact in any order. The maxima are negative and the minima positive, so that a
// lane filled with zero would show.
template <class T>
void check_reducers(const ReduceSizes& sizes, std::initializer_list<int> threads = {1}) {
  test::Seeded seeded(5);
  const Index size = sizes[0] * sizes[1] * sizes[2];
  check_reducer<SumReducer, T, Compute<T>>(sizes, seeded.integers<T>(size, -9, 9).data(), threads);
  check_reducer<MaxReducer>(sizes, seeded.values<T>(size, -120, -1).data(), threads);
  check_reducer<MinReducer>(sizes, seeded.values<T>(size, 1, 120).data(), threads);
}

TEMPLATE_TEST_CASE("reductions agree with their reference", "", float, double, bfloat16, float16, std::int8_t,
                   std::int64_t) {
  for (const ReduceSizes& sizes : {ReduceSizes{0, 3, 2},
                                   {2, 0, 3},
                                   {2, 0, 1},
                                   {2, 3, 0},
                                   {1, 1, 1},
                                   {5, 7, 1},
                                   {3, 64, 1},
                                   {2, 91, 1},
                                   {2, 2051, 1},
                                   {3, 1, 5},
                                   {2, 9, 17},
                                   {1, 16, 32},
                                   {2, 261, 3},
                                   {300, 3, 1},
                                   {1, 256, 11},
                                   {2, 3, 531}}) {
    check_reducers<TestType>(sizes);
  }
}

TEST_CASE("reductions agree with their reference on several threads", "[threads]") {
  for (const ReduceSizes& sizes :
       {ReduceSizes{1, 50021, 1}, {11, 4500, 1}, {1, 17011, 3}, {1, 70, 771}, {37, 41, 35}}) {
    check_reducers<float>(sizes, {1, 2, 3});
  }
}

TEST_CASE("a NaN or an infinity at any place reaches the result of a reduction") {
  for (const double special : {test::not_a_number, test::infinity, -test::infinity}) {
    // Row i, and column i, hold the special value at place i.
    constexpr Index side = 83;
    std::vector<float> x = test::Seeded(6).integers<float>(side * side, -9, 9);
    for (Index i = 0; i < side; ++i) x[i * side + i] = static_cast<float>(special);
    for (const ReduceSizes& sizes : {ReduceSizes{side, side, 1}, {1, side, side}}) {
      check_reducer<SumReducer>(sizes, x.data());
      check_reducer<MaxReducer>(sizes, x.data());
      check_reducer<MinReducer>(sizes, x.data());
    }
  }
}

TEST_CASE("long sums keep their precision") {
  // One after another in float, these are wrong in the third digit.
  const std::vector<float> x(1 << 19, 0.1F);
  test::for_each_instruction_set([&] {
    for (const Index inner : {1, 2}) {
      const Index extent = (1 << 19) / inner;
      std::vector<float> y = test::unwritten<float>(inner);
      launch(Cpu{}, Reduce<SumReducer, float>{1, extent, inner, x.data(), y.data()});
      CHECK_CLOSE(y, std::vector<float>(y.size(), 0.1F * static_cast<float>(extent)), 0.2);
    }
  });
}

TEST_CASE("sums are accumulated wide and rounded once") {
  const std::vector<bfloat16> ones(1024, bfloat16(1.0F));
  bfloat16 sum{};
  launch(Cpu{}, Reduce<SumReducer, bfloat16>{1, 1024, 1, ones.data(), &sum});
  CHECK(static_cast<float>(sum) == 1024);

  const std::array<std::int64_t, 2> beyond_double{std::int64_t{1} << 60, 1};
  std::int64_t total = 0;
  launch(Cpu{}, Reduce<SumReducer, std::int64_t>{1, 2, 1, beyond_double.data(), &total});
  CHECK(total == (std::int64_t{1} << 60) + 1);
}

TEST_CASE("reductions of bool count, and give any and all") {
  const std::array flags{false, false, false, true, false, true, true, true, true};
  check_reducer<SumReducer, bool, std::int64_t>({3, 3, 1}, flags.data());

  std::array<bool, 3> out{};
  launch(Cpu{}, Reduce<MaxReducer, bool>{3, 3, 1, flags.data(), out.data()});
  CHECK(out == std::array{false, true, true});
  launch(Cpu{}, Reduce<MinReducer, bool>{3, 3, 1, flags.data(), out.data()});
  CHECK(out == std::array{false, false, true});
  launch(Cpu{}, Reduce<MaxReducer, bool>{3, 0, 1, flags.data(), out.data()});
  CHECK(out == std::array{false, false, false});
  launch(Cpu{}, Reduce<MinReducer, bool>{3, 0, 1, flags.data(), out.data()});
  CHECK(out == std::array{true, true, true});
}

}  // namespace
}  // namespace sampan::detail
