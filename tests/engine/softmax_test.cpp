#include "reference/softmax.hpp"
#include <sampan/engine/cpu/softmax.hpp>
#include <utility>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

template <class T>
void check_softmax(Index rows, Index columns, const std::vector<T>& x, std::initializer_list<int> threads = {1}) {
  const std::vector<T> dy = test::Seeded(10).values<T>(rows * columns);
  for (const bool logarithm : {false, true}) {
    CAPTURE(rows, columns, logarithm);
    const auto forward = [&](auto device) {
      std::vector<T> y = test::unwritten<T>(rows * columns);
      launch(device, SoftmaxForward<T>{rows, columns, logarithm, x.data(), y.data()});
      return y;
    };
    const std::vector<T> expected_y = forward(Reference{});
    const auto backward = [&](auto device) {
      std::vector<T> dx = test::unwritten<T>(rows * columns);
      launch(device, SoftmaxBackward<T>{rows, columns, logarithm, expected_y.data(), dy.data(), dx.data()});
      return dx;
    };
    const std::vector<T> expected_dx = backward(Reference{});
    test::for_each_configuration(threads, [&] {
      CHECK_CLOSE(forward(Cpu{}), expected_y);
      CHECK_CLOSE(backward(Cpu{}), expected_dx);
    });
  }
}

TEMPLATE_TEST_CASE("softmax agrees with its reference", "", float, double, bfloat16, float16) {
  test::Seeded seeded(11);
  for (const auto& [rows, columns] : {std::pair{0, 3}, {3, 0}, {2, 1}, {7, 10}, {3, 16}, {5, 37}, {2, 301}}) {
    // Far from zero, exp overflows or vanishes unless the row's own peak is taken off.
    for (const double centre : {0, -1000, 1000}) {
      check_softmax(rows, columns, seeded.values<TestType>(rows * columns, centre - 6, centre + 6));
    }
  }
}

TEST_CASE("softmax agrees with its reference on several threads", "[threads]") {
  check_softmax(301, 37, test::Seeded(12).values<float>(301 * 37, -6, 6), {1, 2, 3});
  check_softmax(501, 37, test::Seeded(12).values<float16>(501 * 37, -6, 6), {1, 3});
}

TEST_CASE("softmax gives minus infinity the probability zero, and keeps NaN to its row") {
  constexpr Index side = 21;
  for (const double special : {-test::infinity, test::infinity, test::not_a_number, -1e30, 1e30}) {
    CAPTURE(special);
    std::vector<float> x = test::Seeded(13).values<float>((side + 1) * side);
    for (Index i = 0; i < side; ++i) x[i * side + i] = static_cast<float>(special);
    check_softmax(side + 1, side, x);
  }

  const std::vector<float> x{0, lowest<float>, 0};
  test::for_each_instruction_set([&] {
    std::vector<float> y = test::unwritten<float>(3);
    launch(Cpu{}, SoftmaxForward<float>{1, 3, false, x.data(), y.data()});
    CHECK(y == std::vector<float>{0.5F, 0, 0.5F});
  });
}

}  // namespace
}  // namespace sampan::detail
