#include "reference/map.hpp"
#include <algorithm>
#include <array>
#include <cstdint>
#include <sampan/engine/cpu/map.hpp>
#include <utility>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

struct MapFormula {
  template <class L>
  SAMPAN_HD L operator()(const L& a, const L& b) const {
    return where(a < b, a * 3 - b, a + b);
  }
};

struct MapCopy {
  template <class L>
  SAMPAN_HD L operator()(const L& a) const {
    return a;
  }
};

struct MapFill {
  double value;
  template <class L>
  SAMPAN_HD L operator()() const {
    return L(value);
  }
};

/// Strides over an array of exactly `size` elements.
struct MapLayout {
  Dims strides;
  Index size;

  MapLayout(const Dims& dims, const Dims& steps) : strides(steps), size(dims.product() > 0 ? 1 : 0) {
    for (int axis = 0; size > 0 && axis < dims.rank(); ++axis) size += (dims[axis] - 1) * strides[axis];
  }
};

/// Contiguous at times; otherwise permuted, sliced with steps and margins, and for an input broadcast.
MapLayout any_map_layout(test::Seeded& seeded, const Dims& dims, bool is_input) {
  Dims strides = contiguous_strides(dims);
  if (seeded.integer(0, 3) == 0) return {dims, strides};
  Dims order;
  for (int axis = 0; axis < dims.rank(); ++axis)
    order = order.inserted(seeded.integer(0, 1) == 0 ? 0 : static_cast<int>(seeded.integer(0, axis)), axis);
  Index next = 1;
  for (const Index position : order) {
    const auto axis = static_cast<int>(position);
    const Index kind = seeded.integer(0, 5);
    if (is_input && kind == 0) {
      strides[axis] = 0;
      continue;
    }
    strides[axis] = next * (kind == 1 ? 2 : 1);
    next = strides[axis] * (dims[axis] + (kind == 2 ? 1 : 0));
  }
  return {dims, strides};
}

// Comparing the whole output array also shows a write into a gap between its elements.
template <class C, class Out, class A, class B>
void check_map(test::Seeded& seeded, const Dims& dims, std::initializer_list<int> threads = {1}) {
  const MapLayout out = any_map_layout(seeded, dims, false);
  const MapLayout left = any_map_layout(seeded, dims, true);
  const MapLayout right = any_map_layout(seeded, dims, true);
  INFO(text(dims, " with strides ", out.strides, " from ", left.strides, " and ", right.strides));
  const std::vector<A> a = seeded.integers<A>(left.size, -99, 99);
  const std::vector<B> b = seeded.integers<B>(right.size, -99, 99);
  const auto solve = [&](auto device) {
    std::vector<Out> y = test::unwritten<Out>(out.size);
    launch(device, Map<C, MapFormula, Out, A, B>{
                       {}, dims, {y.data(), out.strides}, {{a.data(), left.strides}, {b.data(), right.strides}}});
    return y;
  };
  const std::vector<Out> expected = solve(Reference{});
  test::for_each_configuration(threads, [&] { CHECK_CLOSE(solve(Cpu{}), expected, 0); });
}

template <class C, class Out, class A, class B>
void check_maps(int trials) {
  test::Seeded seeded(19);
  for (const Dims& dims :
       {Dims{}, Dims{0}, Dims{3, 0, 2}, Dims{1, 1}, Dims{37}, Dims{2, 1100}, Dims{2, 4500}, Dims{5, 1, 7},
        Dims{3, 11, 5, 7}, Dims{37, 67}, Dims{400, 2, 3}, Dims{2, 1, 2, 3, 1, 2, 2, 3}}) {
    for (int trial = 0; trial < trials; ++trial) check_map<C, Out, A, B>(seeded, dims);
  }
}

TEMPLATE_TEST_CASE("a map agrees with its reference on views", "", float, double, bfloat16, float16, std::int32_t,
                   std::int64_t) {
  check_maps<Compute<TestType>, TestType, TestType, TestType>(std::same_as<TestType, float> ? 12 : 2);
}

TEST_CASE("a map converts its operands") {
  check_maps<float, std::int8_t, std::uint8_t, bfloat16>(2);
  check_maps<double, float16, std::int64_t, float>(2);
  check_maps<std::int64_t, double, std::int16_t, std::int8_t>(2);

  const std::array<float, 4> reals{0, -0.5F, 7, -0.0F};
  std::array<bool, 4> flags{};
  std::array<float, 4> back{};
  launch(Cpu{}, Map<float, MapCopy, bool, float>{{}, {4}, {flags.data(), {1}}, {{reals.data(), {1}}}});
  launch(Cpu{}, Map<float, MapCopy, float, bool>{{}, {4}, {back.data(), {1}}, {{flags.data(), {1}}}});
  CHECK(back == std::array<float, 4>{0, 1, 1, 0});
}

TEMPLATE_TEST_CASE("copies and fills of views agree with their reference", "", float, bfloat16, std::int8_t,
                   std::int64_t) {
  using C = Compute<TestType>;
  test::Seeded seeded(22);
  for (const Dims& dims :
       {Dims{}, Dims{9000}, Dims{2, 70, 35}, Dims{43, 9}, Dims{150, 3}, Dims{30, 7}, Dims{4, 2, 19, 5}}) {
    for (int trial = 0; trial < 8; ++trial) {
      const MapLayout out = any_map_layout(seeded, dims, false);
      const MapLayout in = any_map_layout(seeded, dims, true);
      INFO(text(dims, " with strides ", out.strides, " from ", in.strides));
      const std::vector<TestType> x = seeded.integers<TestType>(in.size, -99, 99);
      const auto solve = [&](auto device) {
        std::pair y{test::unwritten<TestType>(out.size), test::unwritten<TestType>(out.size)};
        launch(device, Map<C, functor::Identity, TestType, TestType>{
                           {}, dims, {y.first.data(), out.strides}, {{x.data(), in.strides}}});
        launch(device, Map<C, functor::Constant<C>, TestType>{{-7}, dims, {y.second.data(), out.strides}, {}});
        return y;
      };
      const auto expected = solve(Reference{});
      test::for_each_instruction_set([&] {
        const auto actual = solve(Cpu{});
        CHECK_CLOSE(actual.first, expected.first, 0);
        CHECK_CLOSE(actual.second, expected.second, 0);
      });
    }
  }
}

TEST_CASE("a comparison of narrow integers with a wide one does not wrap") {
  const std::vector<std::uint8_t> bytes = test::Seeded(23).integers<std::uint8_t>(150, 0, 255);
  const std::int64_t wide = 256;
  test::for_each_instruction_set([&] {
    std::array<bool, 150> below{};
    launch(Cpu{}, Map<Index, functor::Less, bool, std::uint8_t, Index>{
                      {}, {150}, {below.data(), {1}}, {{bytes.data(), {1}}, {&wide, {0}}}});
    CHECK(std::ranges::count(below, true) == 150);
    launch(Cpu{}, Map<Index, functor::Less, bool, std::uint8_t, std::uint8_t>{
                      {}, {149}, {below.data(), {1}}, {{bytes.data(), {1}}, {bytes.data() + 1, {1}}}});
    for (std::size_t i = 0; i < 149; ++i) REQUIRE(below[i] == (bytes[i] < bytes[i + 1]));
  });
}

TEST_CASE("a map agrees with its reference on several threads", "[threads]") {
  test::Seeded seeded(20);
  for (int trial = 0; trial < 4; ++trial) check_map<float, float, float, float>(seeded, {7, 61, 41}, {1, 2, 3});

  const std::vector<float> x = seeded.values<float>(50021);
  test::for_each_configuration([&] {
    std::vector<float> y = test::unwritten<float>(50021);
    launch(Cpu{}, Map<float, MapCopy, float, float>{{}, {50021}, {y.data(), {1}}, {{x.data(), {1}}}});
    CHECK_CLOSE(y, x, 0);
  });
}

TEST_CASE("a map can fill, and write over an input") {
  test::Seeded seeded(21);
  const Dims dims{3, 29, 17};
  for (int trial = 0; trial < 8; ++trial) {
    const MapLayout layout = any_map_layout(seeded, dims, false);
    INFO(layout.strides.to_string());
    const std::vector<float> start = seeded.integers<float>(layout.size, -99, 99);
    const auto solve = [&](auto device) {
      const float other = 5;
      std::pair out{start, start};
      launch(device, Map<float, MapFill, float>{{2.5}, dims, {out.first.data(), layout.strides}, {}});
      float* const data = out.second.data();
      launch(device, Map<float, MapFormula, float, float, float>{
                         {}, dims, {data, layout.strides}, {{data, layout.strides}, {&other, {0, 0, 0}}}});
      return out;
    };
    const auto expected = solve(Reference{});
    CHECK(std::count(expected.first.begin(), expected.first.end(), 2.5F) == dims.product());
    test::for_each_instruction_set([&] {
      const auto actual = solve(Cpu{});
      CHECK_CLOSE(actual.first, expected.first, 0);
      CHECK_CLOSE(actual.second, expected.second, 0);
    });
  }
}

}  // namespace
}  // namespace sampan::detail
