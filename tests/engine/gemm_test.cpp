#include "reference/gemm.hpp"
#include <algorithm>
#include <sampan/engine/cpu/gemm_16_bit.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/kernel_check.hpp"

namespace {

using namespace sampan;

struct GemmCase {
  Index rows;
  Index columns;
  Index depth;
  bool a_by_rows = true;
  bool b_by_rows = true;
  Index batch = 1;
  Index gap = 0;  ///< unused elements between the rows, or the columns, of a and b
  bool shares_b = false;
  bool has_bias = false;
  bool clamps = false;
};

/// Small whole numbers, whose sums are exact in any order. The gaps hold NaN, which spoils any sum that reads them.
template <class T>
struct GemmOperand {
  std::vector<T> values;
  detail::Matrices<T> matrices;

  GemmOperand(test::Seeded& seeded, Index batch, Index rows, Index columns, bool by_rows, Index gap) {
    const Index lines = by_rows ? rows : columns;
    const Index length = by_rows ? columns : rows;
    const Index pitch = std::max<Index>(length + gap, 1);
    values = test::unwritten<T>(batch * rows * columns == 0 ? 0 : (batch * lines - 1) * pitch + length);
    for (Index line = 0; line < batch * lines; ++line) {
      for (Index i = 0; i < length; ++i) values[line * pitch + i] = detail::convert<T>(seeded.integer(-3, 3));
    }
    matrices = {values.data(), by_rows ? pitch : 1, by_rows ? 1 : pitch, batch == 1 ? 0 : lines * pitch};
  }
};

template <class T, class Out = T>
void check_gemm(const GemmCase& shape, std::initializer_list<int> threads) {
  CAPTURE(shape.batch, shape.rows, shape.columns, shape.depth, shape.a_by_rows, shape.b_by_rows, shape.gap);
  test::Seeded seeded(7);
  const GemmOperand<T> a(seeded, shape.batch, shape.rows, shape.depth, shape.a_by_rows, shape.gap);
  const GemmOperand<T> b(seeded, shape.shares_b ? 1 : shape.batch, shape.depth, shape.columns, shape.b_by_rows,
                         shape.gap);
  const auto bias = seeded.integers<Compute<T>>(shape.columns, -9, 9);
  const auto solve = [&](auto device) {
    auto c = test::unwritten<Out>(shape.batch * shape.rows * shape.columns);
    detail::launch(device, detail::Gemm<T, Out>{shape.batch, shape.rows, shape.columns, shape.depth, a.matrices,
                                                b.matrices, shape.has_bias ? bias.data() : nullptr,
                                                shape.clamps ? detail::Clamp{-5, 20} : detail::Clamp{}, c.data()});
    return c;
  };
  const auto expected = solve(detail::Reference{});
  test::for_each_configuration(threads, [&] { CHECK_CLOSE(solve(Cpu{}), expected, 0); });
}

GemmCase random_gemm_case(test::Seeded& seeded) {
  const auto coin = [&] { return seeded.integer(0, 1) == 1; };
  const auto extent = [&](Index most) { return seeded.integer(1, coin() ? 9 : most); };
  return {extent(40),           extent(140),          extent(40), coin(), coin(),
          seeded.integer(1, 2), seeded.integer(0, 3), coin(),     coin(), coin()};
}

template <class Body>
void for_each_gemm_layout(GemmCase shape, const Body& body) {
  for (int layout = 0; layout < 4; ++layout) {
    shape.a_by_rows = layout % 2 == 0;
    shape.b_by_rows = layout / 2 == 0;
    body(shape);
  }
}

}  // namespace

TEMPLATE_TEST_CASE("gemm agrees with the reference on random shapes and layouts", "", float, double, bfloat16,
                   float16) {
  test::Seeded seeded(1);
  for (int trial = 0; trial < (std::same_as<TestType, float> ? 150 : 20); ++trial) {
    check_gemm<TestType>(random_gemm_case(seeded), {1});
  }
}

TEMPLATE_TEST_CASE("gemm keeps the float sums of 16-bit operands", "", bfloat16, float16) {
  test::Seeded seeded(2);
  for (int trial = 0; trial < 10; ++trial) check_gemm<TestType, float>(random_gemm_case(seeded), {1});

  // 2051 is a value of neither 16-bit type.
  const std::vector<TestType> ones(2051, detail::convert<TestType>(1));
  float sum = 0;
  detail::launch(
      Cpu{},
      detail::Gemm<TestType, float>{
          .rows = 1, .columns = 1, .depth = 2051, .a = {ones.data(), 2051, 1}, .b = {ones.data(), 1, 1}, .c = &sum});
  CHECK(sum == 2051);
}

TEMPLATE_TEST_CASE("gemm accepts empty extents, and with no depth gives the clamped bias", "", float, bfloat16) {
  for (GemmCase shape : {GemmCase{0, 5, 3}, GemmCase{4, 0, 3}, GemmCase{7, 83, 0}, GemmCase{200, 3, 0},
                         GemmCase{.rows = 4, .columns = 5, .depth = 3, .batch = 0}}) {
    for (const bool finishes : {false, true}) {
      shape.has_bias = shape.clamps = finishes;
      for_each_gemm_layout(shape, [](const GemmCase& each) { check_gemm<TestType>(each, {1}); });
    }
  }
}

TEST_CASE("gemm is right across the edges of its cache blocks") {
  const std::vector<GemmCase> shapes{
      {.rows = 149, .columns = 5, .depth = 531},             // several blocks of rows and of depth
      {.rows = 147, .columns = 530, .depth = 3},             // several packed blocks of columns
      {.rows = 37, .columns = 70, .depth = 131, .gap = 58},  // b's rows are 512 bytes apart
      {.rows = 150, .columns = 67, .depth = 9, .gap = 106},  // and a's columns 1024
      {.rows = 16, .columns = 4100, .depth = 7},             // a wide result
      {.rows = 1, .columns = 97, .depth = 300},              // one sample
      {.rows = 2, .columns = 75, .depth = 5, .gap = 3},      // two, too shallow for a block of scaled rows
      {.rows = 3, .columns = 10, .depth = 77, .gap = 1},     // a few
      {.rows = 7, .columns = 10, .depth = 261},              // and more, over a greater depth
      {.rows = 11, .columns = 9, .depth = 357},              // in several tiles of dots
      {.rows = 7, .columns = 530, .depth = 259},             // in shallow blocks that follow the rows of b
      {.rows = 41, .columns = 43, .depth = 1050},            // one block of rows, in deep blocks
      {.rows = 53, .columns = 301, .depth = 5},              // shallow, in short blocks of rows
      {.rows = 70, .columns = 1, .depth = 80},               // a matrix times a vector
      {.rows = 71, .columns = 1, .depth = 3},                // whose rows are too short for lanes
  };
  for (GemmCase shape : shapes) {
    shape.has_bias = shape.clamps = true;
    for_each_gemm_layout(shape, [](const GemmCase& each) { check_gemm<float>(each, {1}); });
  }
}

TEMPLATE_TEST_CASE("gemm gives an outer product, with and without its epilogue", "", float, double) {
  for (const bool finishes : {false, true}) {
    GemmCase shape{.rows = 11, .columns = 83, .depth = 1, .gap = 2};
    shape.has_bias = shape.clamps = finishes;
    for_each_gemm_layout(shape, [](const GemmCase& each) { check_gemm<TestType>(each, {1}); });
  }
}

TEST_CASE("gemm is right however it is shared between threads", "[threads]") {
  const std::vector<GemmCase> shapes{
      {.rows = 131, .columns = 101, .depth = 95},            // by rows
      {.rows = 31, .columns = 211, .depth = 190},            // by columns
      {.rows = 19, .columns = 35, .depth = 1901},            // by depth
      {.rows = 2, .columns = 811, .depth = 803},             // scaled rows, by depth
      {.rows = 33, .columns = 67, .depth = 91, .batch = 7},  // whole products, and one left over
  };
  for (GemmCase shape : shapes) {
    REQUIRE(shape.batch * shape.rows * shape.columns * shape.depth > 3 * 24 * detail::cpu::work_per_thread);
    shape.has_bias = shape.clamps = true;
    for_each_gemm_layout(shape, [](const GemmCase& each) { check_gemm<float>(each, {2, 3}); });
  }
  check_gemm<double>(shapes[2], {2});
  check_gemm<bfloat16>(shapes[0], {2});
}

TEST_CASE("a tall product is right whichever thread takes its rows", "[threads]") {
  for (const bool b_by_rows : {false, true}) {
    check_gemm<float>(
        {.rows = 531, .columns = 70, .depth = 33, .b_by_rows = b_by_rows, .gap = 1, .has_bias = true, .clamps = true},
        {1, 3});
  }
}

TEMPLATE_TEST_CASE("16-bit products are right across the edges of their slabs", "[threads]", bfloat16, float16) {
  const std::vector<GemmCase> shapes{
      {.rows = 4100, .columns = 32, .depth = 2},             // b is turned once for all slabs
      {.rows = 135, .columns = 2, .depth = 2051},            // an odd depth
      {.rows = 1, .columns = 270, .depth = 2050, .gap = 1},  // slabs of columns, whose pairs are not aligned
  };
  for (GemmCase shape : shapes) {
    shape.has_bias = true;
    for_each_gemm_layout(shape, [](const GemmCase& each) { check_gemm<TestType>(each, {1}); });
  }
  check_gemm<TestType, float>(shapes[2], {2});
  check_gemm<TestType>({.rows = 9000, .columns = 1, .depth = 3}, {1});
  check_gemm<TestType>({.rows = 2, .columns = 75, .depth = 37}, {1});  // scaled rows
}

TEMPLATE_TEST_CASE("a tall 16-bit product is rounded once, after its last block of depth", "[threads]", bfloat16,
                   float16) {
  check_gemm<TestType, float>({7900, 67, 3}, {2});
  for (GemmCase shape : {GemmCase{5100, 33, 64}, GemmCase{7900, 67, 3}, GemmCase{1530, 70, 541}}) {
    shape.b_by_rows = false;
    shape.has_bias = true;
    check_gemm<TestType>(shape, {shape.depth == 3 ? 3 : 1});
  }
}

TEST_CASE("gemm rounds real values closely, and the same way every time", "[threads]") {
  constexpr Index rows = 21;
  constexpr Index columns = 37;
  constexpr Index depth = 1700;
  test::Seeded seeded(3);
  const auto a = seeded.values<float>(rows * depth);
  const auto b = seeded.values<float>(depth * columns);
  const auto solve = [&](auto device) {
    auto c = test::unwritten<float>(rows * columns);
    detail::launch(device, detail::Gemm<float>{.rows = rows,
                                               .columns = columns,
                                               .depth = depth,
                                               .a = {a.data(), depth, 1},
                                               .b = {b.data(), 1, depth},
                                               .c = c.data()});
    return c;
  };
  const auto expected = solve(detail::Reference{});
  test::for_each_configuration([&] {
    const auto first = solve(Cpu{});
    CHECK_CLOSE(first, expected, 10);
    CHECK_CLOSE(solve(Cpu{}), first, 0);
  });
}

TEST_CASE("gemm passes a NaN through its clamp to one row only") {
  constexpr Index size = 19;
  std::vector<float> a(size * size, 1);
  const std::vector<float> b(size * size, 1);
  std::vector<float> expected(size * size, 6);
  a[4 * size + 2] = static_cast<float>(test::not_a_number);
  std::fill_n(expected.begin() + 4 * size, size, a[4 * size + 2]);
  test::for_each_instruction_set([&] {
    std::vector<float> c(size * size);
    detail::launch(
        Cpu{},
        detail::Gemm<float>{1, size, size, size, {a.data(), size, 1}, {b.data(), size, 1}, nullptr, {0, 6}, c.data()});
    CHECK_CLOSE(c, expected, 0);
  });
}
