#include "reference/pooling.hpp"
#include <sampan/engine/cpu/pooling.hpp>
#include <utility>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

template <class T>
void check_pooling(const PoolGeometry& geometry, const std::vector<T>& x, std::initializer_list<int> threads = {1}) {
  const auto describe = [](const SlidingAxis& axis) {
    return text("input ", axis.input, ", taps ", axis.taps, ", stride ", axis.stride, ", padding ", axis.padding);
  };
  CAPTURE(geometry.batch, describe(geometry.rows), describe(geometry.columns), geometry.channels);
  const std::vector<T> dy = test::Seeded(1).values<T>(geometry.output_size());
  for (const Pooling pooling : {Pooling::max, Pooling::average, Pooling::average_without_padding}) {
    CAPTURE(static_cast<int>(pooling));
    const bool is_max = pooling == Pooling::max;
    const auto solve = [&](auto device) {
      std::vector<T> y = test::unwritten<T>(geometry.output_size());
      std::vector<T> dx = test::unwritten<T>(geometry.input_size());
      launch(device, PoolForward<T>{pooling, geometry, x.data(), y.data()});
      launch(device, PoolBackward<T>{pooling, geometry, is_max ? x.data() : nullptr, is_max ? y.data() : nullptr,
                                     dy.data(), dx.data()});
      return std::pair{y, dx};
    };
    const auto expected = solve(Reference{});
    test::for_each_configuration(threads, [&] {
      const auto actual = solve(Cpu{});
      CHECK_CLOSE(actual.first, expected.first, is_max ? 0 : 1);
      CHECK_CLOSE(actual.second, expected.second);
    });
  }
}

SlidingAxis any_pooling_axis(test::Seeded& seeded) {
  const Index taps = seeded.integer(1, 4);
  const Index padding = seeded.integer(0, taps / 2);
  return {seeded.integer(std::max<Index>(taps - 2 * padding, 1), 7), taps, seeded.integer(1, 4), padding};
}

// Inputs take few values, so that most windows have ties.
TEMPLATE_TEST_CASE("pooling agrees with its reference", "", float, double, bfloat16, float16) {
  test::Seeded seeded(2);
  for (int trial = 0; trial < (std::same_as<TestType, float> ? 60 : 8); ++trial) {
    const PoolGeometry geometry{seeded.integer(1, 2), any_pooling_axis(seeded), any_pooling_axis(seeded),
                                seeded.integer(1, 19)};
    check_pooling(geometry, seeded.integers<TestType>(geometry.input_size(), -4, 2));
  }
  for (const PoolGeometry& geometry :
       {PoolGeometry{0, {4, 2, 2}, {4, 2, 2}, 3}, PoolGeometry{2, {4, 2, 2}, {4, 2, 2}, 0},
        PoolGeometry{2, {4, 2, 2}, {6, 2, 2}, 33}, PoolGeometry{3, {5, 5}, {7, 7}, 17}}) {
    check_pooling(geometry, seeded.integers<TestType>(geometry.input_size(), -4, 2));
  }
}

TEST_CASE("pooling agrees with its reference on several threads", "[threads]") {
  for (const PoolGeometry& geometry :
       {PoolGeometry{2, {29, 2, 2}, {28, 2, 2}, 35}, PoolGeometry{4, {17, 3, 2, 1}, {15, 3, 2, 1}, 21}}) {
    check_pooling(geometry, test::Seeded(3).integers<float>(geometry.input_size(), -4, 4), {1, 2, 3});
  }
}

TEST_CASE("pooling handles NaN and infinities") {
  for (const PoolGeometry& geometry :
       {PoolGeometry{1, {6, 2, 2}, {6, 2, 2}, 19}, PoolGeometry{1, {5, 3, 1, 1}, {5, 3, 1, 1}, 19}}) {
    test::Seeded seeded(4);
    std::vector<float> x = seeded.values<float>(geometry.input_size());
    for (float& value : x) {
      const Index kind = seeded.integer(0, 19);
      if (kind < 2) value = static_cast<float>(test::not_a_number);
      if (kind == 2) value = highest<float>;
      if (kind > 7) value = lowest<float>;
    }
    check_pooling(geometry, x);
  }
}

}  // namespace
}  // namespace sampan::detail
