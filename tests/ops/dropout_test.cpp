#include <algorithm>
#include <cmath>
#include <sampan/ops/dropout.hpp>
#include <sampan/ops/reshape.hpp>
#include <vector>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

TEST_CASE("dropout drops its share and scales the rest") {
  manual_seed(1);
  const std::vector<float> values = dropout(Matrix<>::full(3, {40, 500}), 0.25).to_vector();
  const auto dropped = std::count(values.begin(), values.end(), 0.0F);
  const auto kept = std::count_if(values.begin(), values.end(), [](float y) { return std::abs(y - 4) < 1e-6F; });
  CHECK(dropped + kept == 20000);
  // Five standard deviations.
  CHECK(std::abs(dropped - 5000) < 306);
  CHECK_FALSE(std::equal(values.begin(), values.begin() + 500, values.begin() + 500));
}

TEST_CASE("dropout repeats for a seed, whatever the layout, and differs between calls") {
  const auto x = Matrix<>::ones({16, 16});
  manual_seed(2);
  const std::vector<float> first = dropout(x, 0.5).to_vector();
  CHECK(dropout(x, 0.5).to_vector() != first);
  manual_seed(2);
  CHECK(dropout(transpose(x), 0.5).to_vector() == first);
  manual_seed(3);
  CHECK(dropout(x, 0.5).to_vector() != first);
}

TEST_CASE("dropout uses the same mask in backward") {
  auto x = Matrix<>::ones({5, 19}).set_requires_grad();
  const auto y = dropout(x, 0.3);
  manual_seed(4);  // what is drawn in between must not matter
  y.backward_with(Matrix<>::ones({5, 19}));
  CHECK(x.grad().to_vector() == y.to_vector());

  auto precise = Vector<double>::ones({19});
  const GradientCheck check = check_gradients([&] { return dropout(precise, 0.3); }, precise);
  INFO(check.message);
  CHECK(check.passed);
}

TEST_CASE("dropout takes the rates from 0 to 1 and no others") {
  static const Matrix<> x{{1, 2, 3}};
  CHECK_HOLDS(dropout(x, 0), {1, 3}, {1, 2, 3});
  CHECK_HOLDS(dropout(x, 1), {1, 3}, {0, 0, 0});
  CHECK_HOLDS(dropout(Matrix<>::ones({0, 3}), 0.5), {0, 3}, {});
  CHECK_REFUSED(ValueError, "dropout: the rate must be from 0 to 1, but it is 1.5", dropout(x, 1.5));
  CHECK_REFUSED(ValueError, "but it is -0.1", dropout(x, -0.1));
  CHECK_REFUSED(ValueError, "but it is nan", dropout(x, std::nan("")));
}
