#include <concepts>
#include <cstdint>
#include <limits>
#include <sampan/ops/gather.hpp>
#include <sampan/ops/join.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/ops/slice.hpp>
#include <sampan/ops/top_k.hpp>
#include <vector>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

TEST_CASE("integers have arithmetic") {
  const Matrix<std::int64_t> x{{1, -2}, {3, 4}};
  const Vector<std::int64_t> y{2, -5};
  CHECK_HOLDS(x + y, {2, 2}, {3, -7, 5, -1});
  CHECK_HOLDS(x - y, {2, 2}, {-1, 3, 1, 9});
  CHECK_HOLDS(x * y, {2, 2}, {2, 10, 6, -20});
  CHECK_HOLDS(10 - 3 * y, {2}, {4, 25});
  CHECK_HOLDS(-y - 1, {2}, {-3, 4});
  CHECK_HOLDS(abs(y), {2}, {2, 5});
  CHECK_HOLDS(square(y), {2}, {4, 25});
  CHECK_HOLDS(clamp(x, -1, 3), {2, 2}, {1, -1, 3, 3});
  CHECK_HOLDS(maximum(x, y), {2, 2}, {2, -2, 3, 4});
  CHECK_HOLDS(minimum(y, 0), {2}, {0, -5});
  CHECK_HOLDS(where(x > 1, x, 0), {2, 2}, {0, 0, 3, 4});
}

TEST_CASE("int64 stays exact beyond the integers that a double holds") {
  constexpr std::int64_t large = (std::int64_t{1} << 60) + 1;
  const Vector<std::int64_t> x{large, large + 1};
  CHECK_HOLDS(x * 2 - 2 * large, {2}, {0, 2});
  CHECK_HOLDS(x == large, {2}, {1, 0});
  CHECK_HOLDS(sum(x) - 2 * large, {}, {1});
  CHECK_HOLDS(max(x) - large, {}, {1});
  CHECK_HOLDS(argmax(x), {}, {1});
}

TEST_CASE("narrow integers wrap in arithmetic but not in sums and comparisons") {
  const Vector<std::uint8_t> x{0, 200, 100};
  CHECK_HOLDS(x + 100, {3}, {100, 44, 200});
  CHECK_HOLDS(x == 256, {3}, {0, 0, 0});
  CHECK_HOLDS(-1 < x, {3}, {1, 1, 1});
  CHECK_HOLDS(clamp(x, -5, 300), {3}, {0, 200, 100});
  CHECK_HOLDS(sum(x), {}, {300});
  static_assert(std::same_as<decltype(sum(x))::ElementType, std::int64_t>);
}

TEST_CASE("a number that can become an element must fit the element type") {
  static const Vector<std::uint8_t> x{0, 200, 100};
  CHECK_HOLDS(minimum(x, 255), {3}, {0, 200, 100});
  CHECK_REFUSED(ValueError, "300 does not fit uint8", minimum(x, 300));
  CHECK_REFUSED(ValueError, "-1 does not fit uint8", where(Vector<bool>::ones({3}), x, -1));
  CHECK_REFUSED(ValueError, "300 does not fit uint8", clamp(x, 300, 400));
  CHECK_REFUSED(ValueError, "-1 does not fit uint8", clamp(x, -5, -1));
}

TEST_CASE("truth values have logic and reductions") {
  const Matrix<bool> a{{1, 1}, {1, 0}, {0, 0}};
  const Vector<bool> b{0, 1};
  CHECK_HOLDS(a && b, {3, 2}, {0, 1, 0, 0, 0, 0});
  CHECK_HOLDS(a || b, {3, 2}, {1, 1, 1, 1, 0, 1});
  CHECK_HOLDS(a != b, {3, 2}, {1, 0, 1, 1, 0, 1});
  CHECK_HOLDS(!b, {2}, {1, 0});
  CHECK_HOLDS(sum<0>(a), {2}, {2, 1});
  CHECK_HOLDS(any<1>(a), {3}, {1, 1, 0});
  CHECK_HOLDS(all<-1>(a, keep_axes), {3, 1}, {1, 0, 0});
  CHECK_HOLDS(any(Vector<bool>::zeros({0})), {}, {0});
  CHECK_HOLDS(all(Vector<bool>::zeros({0})), {}, {1});
}

TEST_CASE("integers can be rearranged and can be positions") {
  const auto x = reshape<Shape<dyn, dyn>>(arange<std::int64_t, Device>(6), {2, 3});
  CHECK_HOLDS(transpose(x), {3, 2}, {0, 3, 1, 4, 2, 5});
  CHECK_HOLDS(concat<1>(slice<1>(x, 2, 3), x), {2, 4}, {2, 0, 1, 2, 5, 3, 4, 5});
  CHECK_HOLDS(index_select<1>(x, Vector<std::int32_t>{2, 0}), {2, 2}, {2, 0, 5, 3});
  CHECK_HOLDS(top_k(x, 2).values, {2, 2}, {2, 1, 5, 4});
  CHECK_HOLDS(min<0>(x), {3}, {0, 1, 2});
  CHECK_HOLDS((arange<float, Device>(0)), {0}, {});
  CHECK_REFUSED(ShapeError, "negative", arange<float, Device>(-1));
}

TEST_CASE("casts drop the fraction and saturate") {
  const Vector<> x{-1.9F, -0.0F, 0.5F, 300, std::numeric_limits<float>::quiet_NaN()};
  CHECK_HOLDS(cast<std::int64_t>(x), {5}, {-1, 0, 0, 300, 0});
  CHECK_HOLDS(cast<std::uint8_t>(x), {5}, {0, 0, 0, 255, 0});
  CHECK_HOLDS(cast<bool>(x), {5}, {1, 0, 1, 1, 1});
  CHECK_HOLDS(cast<float>(Vector<bool>{0, 1}), {2}, {0, 1});
  CHECK_HOLDS(cast<float>(Vector<std::uint8_t>{0, 255}), {2}, {0, 255});
  CHECK_HOLDS(cast<bfloat16>(Vector<>{257, 259}), {2}, {256, 260});
}
