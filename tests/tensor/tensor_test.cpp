#include <array>
#include <cstdint>
#include <sstream>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test {

TEST_CASE("a tensor is made from the containers that programs hold") {
  const Floats expected{1, 2, 3, 4, 5, 6};
  using Rows = Tensor<Shape<dyn, 3>, float, Device>;
  const float c_array[2][3] = {{1, 2, 3}, {4, 5, 6}};  // NOLINT(modernize-avoid-c-arrays)
  const std::vector<std::array<double, 3>> arrays{{1, 2, 3}, {4, 5, 6}};
  const std::vector<std::vector<int>> vectors{{1, 2, 3}, {4, 5, 6}};
  for (const Rows& rows : {Rows(expected), Rows(c_array), Rows(arrays), Rows(vectors), Rows(expected.data(), {2, 3}),
                           Rows(expected, {2, 3}), Rows{1, 2, 3, 4, 5, 6}, Rows{{1, 2, 3}, {4, 5, 6}}}) {
    CHECK(rows.dims() == Dims{2, 3});
    CHECK(rows.to_vector() == expected);
    CHECK(rows.at(1, 0) == 4);
  }
  CHECK(Rows(std::vector<std::vector<float>>{}).dims() == Dims{0, 3});
  CHECK(Tensor<Shape<dyn>, bool, Device>(std::vector<bool>{true, false}).to_vector() == std::vector<bool>{true, false});
  CHECK(Tensor<Shape<>, std::int64_t, Device>::full(INT64_MAX).item() == INT64_MAX);
  CHECK(static_cast<float>(Tensor<Shape<1>, bfloat16, Device>{1.5F}.item()) == 1.5F);
}

TEST_CASE("data of the wrong size is refused") {
  using Rows = Tensor<Shape<dyn, 3>, float, Device>;
  CHECK_THROWS_WITH(Rows(Floats(7)), ContainsSubstring("7 elements do not make [dyn, 3]"));
  CHECK_THROWS_WITH(Rows(std::vector<Floats>{{1, 2, 3}, {4}}), ContainsSubstring("rows differ in length"));
  CHECK_THROWS_AS(Rows(Floats(6), {3, 2}), ShapeError);
  CHECK_THROWS_AS(Rows(Floats(6), {3, 3}), ShapeError);
  CHECK_THROWS_AS(Rows::zeros({-2, 3}), ShapeError);
  CHECK_THROWS_AS(Matrix::zeros({Index{1} << 40, Index{1} << 40}), ShapeError);
  CHECK_THROWS_WITH(Rows(Matrix::zeros({2, 4})), ContainsSubstring("needs [dyn, 3], but got [2, 4]"));
  CHECK_THROWS_AS(Rows::zeros({2, 3}).at(2, 0), ValueError);
  CHECK_THROWS_AS(Rows::zeros({2, 3}).item(), ShapeError);
  CHECK_THROWS_WITH(relu(Rows{}), ContainsSubstring("holds nothing"));
  CHECK_THROWS_AS(Rows{}.to_vector(), ValueError);
}

TEST_CASE("copies and views share their elements") {
  Matrix matrix{{1, 2, 3}, {4, 5, 6}};
  auto column = select<1>(matrix, 1);
  column.fill(0);
  CHECK(matrix.to_vector() == Floats{1, 0, 3, 4, 0, 6});
  CHECK_THROWS_WITH(column.data(), ContainsSubstring("contiguous(tensor)"));

  const Matrix independent = copy(matrix);
  matrix.assign(Vector{7, 8, 9});
  CHECK(matrix.to_vector() == Floats{7, 8, 9, 7, 8, 9});
  CHECK(independent.at(0, 0) == 1);
  CHECK_THROWS_AS((broadcast_to<Shape<2, 3>>(Vector{1, 2, 3}).fill(0)), ValueError);
}

TEST_CASE("assigning an overlapping view reads the old values") {
  Matrix square_matrix{{1, 2}, {3, 4}};
  square_matrix.assign(transpose(square_matrix));
  CHECK(square_matrix.to_vector() == Floats{1, 3, 2, 4});
}

TEST_CASE("a borrowed tensor uses the caller's memory") {
  Floats memory{1, 2, 3, 4};
  auto tensor = Tensor<Shape<2, 2>>::borrow(memory.data());
  memory[3] = 10;
  CHECK(sum(tensor).item() == 16);
  tensor.mutable_data()[0] = -1;
  CHECK(memory[0] == -1);
}

TEST_CASE("random tensors follow the seed") {
  manual_seed(7);
  const Floats first = Vector::randn({20000}).to_vector();
  CHECK(Vector::randn({20000}).to_vector() != first);
  manual_seed(7);
  const Vector again = Vector::randn({20000});
  CHECK(again.to_vector() == first);
  CHECK(std::abs(mean(again).item()) < 0.03F);
  CHECK(variance(again).item() == Approx(1).margin(0.04));
}

TEST_CASE("tensors print aligned, and large ones in part") {
  std::ostringstream out;
  out << Tensor<Shape<2, 2>>{{1, -2.5}, {30, 4}};
  CHECK(out.str() == "[[   1, -2.5],\n [  30,    4]]\nfloat [2, 2] on cpu");
  CHECK(to_string(arange(2000)) == "[   0,    1,    2, ..., 1997, 1998, 1999]\nint64 [2000] on cpu");
  CHECK(to_string(Tensor<Shape<>, bool>{true}) == "true");
  CHECK(to_string(Tensor<Shape<0, 3>>::zeros()) == "[]\nfloat [0, 3] on cpu");
}

TEST_CASE("integers that do not fit, and null pointers, are refused") {
  using Bytes = Tensor<Shape<dyn>, std::uint8_t, Device>;
  CHECK_THROWS_WITH(Bytes(std::vector<int>{1, 300}), ContainsSubstring("300 does not fit the element type uint8"));
  CHECK_THROWS_AS(Bytes::full(-1, {2}), ValueError);
  const Floats nothing;
  CHECK_THROWS_AS(Vector(nothing.data(), {3}), ValueError);
  CHECK(Vector(nothing.data(), {nothing.size()}).size() == 0);
  CHECK(full_like(Bytes{1, 2}, 255).to_vector() == std::vector<std::uint8_t>{255, 255});
  CHECK(zeros_like(Vector{1, 2}).to_vector() == Floats{0, 0});
}

}  // namespace sampan::test
