#include "reference/row_wise.hpp"
#include <array>
#include <cstdint>
#include <sampan/engine/cpu/indexing.hpp>
#include <sampan/engine/cpu/row_wise.hpp>
#include <sampan/engine/functors/along_axis.hpp>
#include <sampan/engine/functors/cells.hpp>
#include <sampan/engine/functors/segments.hpp>
#include <utility>
#include <vector>
#include "reference/indexing.hpp"

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

/// Runs the body that `make(arrays)` gives on seeded arrays, and compares all that they hold afterwards.
template <class Make>
void check_row_wise(Index rows, Index width, const Make& make) {
  CAPTURE(rows, width);
  const auto solve = [&](auto device) {
    test::Seeded seeded(3);
    std::array<std::vector<float>, 15> arrays;
    std::array<float*, 15> data{};
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      arrays[i] = seeded.values<float>(4 * rows * width + 3 * width);
      data[i] = arrays[i].data();
    }
    launch(device, RowWise<float, decltype(make(data))>{make(data), rows, width, cpu::work_per_thread / 64});
    return arrays;
  };
  const auto expected = solve(Reference{});
  test::for_each_configuration({1, 3}, [&] {
    const auto actual = solve(Cpu{});
    for (std::size_t i = 0; i < actual.size(); ++i) CHECK_CLOSE(actual[i], expected[i]);
  });
}

template <template <class> class Forward, template <class> class Backward>
void check_cell(Index rows, Index width) {
  const auto step = [=](const std::array<float*, 15>& a) {
    return functor::CellStep<float>{width, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8]};
  };
  check_row_wise(rows, width, [&](const auto& a) { return Forward<float>{step(a)}; });
  check_row_wise(rows, width, [&](const auto& a) {
    return Backward<float>{step(a), {a[9], a[10], a[11], a[12], a[13], a[14]}};
  });
}

TEST_CASE("recurrent cells give in registers what they give an element at a time", "[threads]") {
  for (const Index width : {1, 16, 35}) {
    check_cell<functor::LstmForward, functor::LstmBackward>(7, width);
    check_cell<functor::GruForward, functor::GruBackward>(7, width);
    check_cell<functor::ResetGatesForward, functor::ResetGatesBackward>(7, width);
    check_cell<functor::BlendForward, functor::BlendBackward>(7, width);
  }
}

TEST_CASE("so do the reductions of segments", "[threads]") {
  const std::vector<Index> offsets{0, 3, 3, 4, 11, 13, 20};
  const std::vector<Index> rows = test::Seeded(4).integers<Index>(20, -2, 25);
  const std::vector<Index> regions{0, 2, 2, 1, 1, 3, 5, 3, 1, 0, 0, 0, 2, 2, 1, 7, 1, 1};
  for (const Index width : {3, 16, 35, 147}) {
    check_row_wise(6, width, [&](const auto& a) {
      return functor::SegmentSum<float>{width, 6, offsets.data(), rows.data(), 24, a[0], a[1]};
    });
    check_row_wise(6, width, [&](const auto& a) {
      return functor::SegmentMax<float>{width, offsets.data(), a[0], a[1]};
    });
    check_row_wise(6, width, [&](const auto& a) {
      launch(Reference{}, RowWise<float, functor::SegmentMax<float>>{{width, offsets.data(), a[0], a[1]}, 6, width, 1});
      return functor::SegmentMaxBackward<float>{width, offsets.data(), a[0], a[1], a[2], a[3]};
    });
    check_row_wise(6, width, [&](const auto& a) {
      return functor::BestWindow<float>{width, 2, 3, 5, regions.data(), a[0], a[1], a[2]};
    });
  }
}

TEMPLATE_TEST_CASE("so do the sums along an axis, of any element type", "", float, bfloat16, float16) {
  using T = TestType;
  const std::vector<Index> offsets{0, 2, 2, 5};
  const std::vector<Index> sources{0, 36, 7, 7, 20};
  const std::vector<float> weights{0.5F, 2, -1, 0.25F, 3};
  test::Seeded seeded(7);
  for (const Index inner : {1, 6, 16, 147}) {
    CAPTURE(inner);
    const std::vector<T> x = seeded.integers<T>(2 * 37 * inner, -99, 99);
    const std::vector<float> centres = seeded.integers<float>(4 * inner, -9, 9);
    const auto solve = [&](auto device, bool squares) {
      std::pair out{test::unwritten<T>(2 * 3 * inner), test::unwritten<float>(2 * 2 * inner)};
      const functor::WeightedTaps<float, T> taps{
          37, 3, inner, offsets.data(), sources.data(), weights.data(), x.data(), out.first.data()};
      launch(device, RowWise<float, functor::WeightedTaps<float, T>>{taps, 2 * 3, inner, 1});
      const functor::DeviationSums<float, T> sums{
          37, inner, squares, x.data(), centres.data(), centres.data() + 2 * inner, out.second.data()};
      launch(device, RowWise<float, functor::DeviationSums<float, T>>{sums, 2 * 2, inner, 1});
      return out;
    };
    for (const bool squares : {false, true}) {
      const auto expected = solve(Reference{}, squares);
      test::for_each_instruction_set([&] {
        const auto actual = solve(Cpu{}, squares);
        CHECK_CLOSE(actual.first, expected.first, 0);
        CHECK_CLOSE(actual.second, expected.second, 0);
      });
    }
  }
}

TEST_CASE("taking rows agrees with its reference", "[threads]") {
  const std::vector<std::int64_t> positions = test::Seeded(5).integers<std::int64_t>(900, -3, 9);
  const std::vector<std::int16_t> source = test::Seeded(6).integers<std::int16_t>(10 * 67, -99, 99);
  const auto solve = [&](auto device) {
    std::vector<std::int16_t> taken = test::unwritten<std::int16_t>(900 * 67);
    launch(device, TakeRows<std::int16_t>{900, 67, positions.data(), source.data(), 500, taken.data()});
    return taken;
  };
  const std::vector<std::int16_t> expected = solve(Reference{});
  test::for_each_configuration([&] { CHECK_CLOSE(solve(Cpu{}), expected); });
}

}  // namespace
}  // namespace sampan::detail
