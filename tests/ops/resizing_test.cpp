#include <cstdint>
#include <sampan/ops/conv1d.hpp>
#include <sampan/ops/conv_transpose.hpp>
#include <sampan/ops/cumsum.hpp>
#include <sampan/ops/join.hpp>
#include <sampan/ops/math.hpp>
#include <sampan/ops/pad.hpp>
#include <sampan/ops/rescale.hpp>
#include <sampan/ops/scatter.hpp>
#include <sampan/ops/split.hpp>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

Size2d stored_size(const auto& in) { return {in.whole("rows"), in.whole("columns")}; }

auto product_of_thirds(const auto& x) {
  const auto [a, b, c] = split<1, 3>(x);
  return a * b * c;
}

auto parts_backward(const auto& x) {
  const auto parts = split<0>(x, {1, 0, 3});
  return concat<0>(parts[2], parts[1], parts[0]);
}

}  // namespace

TEST_CASE("one-dimensional and transposed convolutions agree with PyTorch") {
  CHECK_OPERATION("conv1d",
                  conv1d(in.cube(0), in.weight_cube(1), in.weight_vector(2),
                         {in.whole("stride"), in.whole("padding"), in.whole("dilation"), in.whole("groups")}));
  CHECK_OPERATION_16("conv_transpose2d",
                     conv_transpose2d(in.images(0), in.filters(1), in.weight_vector(2),
                                      {in.whole("stride"), in.whole("padding"), in.whole("dilation"),
                                       in.whole("groups"), in.whole("output_padding")}));
}

TEST_CASE("interpolation, adaptive pooling and padding agree with PyTorch") {
  CHECK_OPERATION_16("interpolate2d",
                     interpolate2d(in.images(0), stored_size(in), static_cast<Interpolation>(in.whole("how"))));
  CHECK_OPERATION("adaptive_avg_pool2d", adaptive_avg_pool2d(in.images(0), stored_size(in)));
  CHECK_OPERATION("adaptive_max_pool2d", adaptive_max_pool2d(in.images(0), stored_size(in)));
  CHECK_OPERATION("pad", pad<1, 2>(in.images(0), in.whole("before"), in.whole("after"),
                                   {static_cast<PadMode>(in.whole("mode")), -1.5}));
  CHECK_HOLDS(pad<0>(Vector<std::int64_t>{4, 5}, 1, 2, {.value = 7}), {5}, {7, 4, 5, 7, 7});

  const Tensor<Shape<1, 1, 2, 1>, float, Device> row{1, 2};
  static_assert(std::same_as<decltype(upsample2d<2>(row))::ShapeType, Shape<1, 2, 4, 1>>);
  static_assert(std::same_as<decltype(adaptive_max_pool2d<3, 1>(row))::ShapeType, Shape<1, 3, 1, 1>>);
  CHECK_HOLDS(upsample2d<2>(row), {1, 2, 4, 1}, {1, 1, 2, 2, 1, 1, 2, 2});
}

TEST_CASE("split, cumsum and scatter agree with PyTorch") {
  CHECK_OPERATION("split", product_of_thirds(in.matrix(0)));
  CHECK_OPERATION("split by sizes", parts_backward(in.matrix(0)));
  CHECK_OPERATION("cumsum", cumsum<-1>(cumsum<1>(in.cube(0))));
  CHECK_OPERATION("scatter", scatter<1>(in.matrix(0), in.integer_matrix(1), in.matrix(2)));
  CHECK_OPERATION("scatter_add", scatter_add<1>(in.matrix(0), in.integer_matrix(1), in.matrix(2)));
  CHECK_OPERATION("index_add", index_add<1>(in.matrix(0), in.integer_vector(1), in.matrix(2)));
  CHECK_HOLDS(cumsum<0>(Vector<bool>{true, false, true}), {3}, {1, 1, 2});
}

TEST_CASE("cumsum along many rows equals that down the same columns") {
  const auto x = Matrix<>::randn({39, 5}).set_requires_grad();
  const auto gap = cumsum<1>(x) - transpose(cumsum<0>(transpose(x)));
  CHECK(max(abs(gap)).item() == 0);
  gap.backward_with(Matrix<>::randn(x.dims()));
  CHECK(max(abs(x.grad())).item() == 0);
}

TEST_CASE("operations that change a size refuse what does not fit") {
  static const auto x = Images<>::ones({1, 2, 3, 4});
  static const auto filters = Images<>::ones({4, 1, 1, 2});
  static const auto pair = Vector<>::ones({2});
  CHECK_REFUSED(ShapeError, "conv1d: needs 3 channels and, with its padding, 2 positions, but the input is [1, 5, 4]",
                conv1d(Cube<>::ones({1, 5, 4}), Cube<>::ones({1, 2, 3})));
  CHECK_REFUSED(ValueError, "less than the stride", conv_transpose2d(x, filters, {}, {.output_padding = 1}));
  CHECK_REFUSED(ShapeError, "a padding of 1 leaves nothing", conv_transpose2d(x, filters, {}, {.padding = 1}));
  CHECK_REFUSED(ShapeError, "conv_transpose2d: needs 1 channels", conv_transpose2d(x, x));
  CHECK_REFUSED(ShapeError, "interpolate2d: cannot make 0 by 2 pixels", interpolate2d(x, {0, 2}));
  CHECK_REFUSED(ShapeError, "axis 1 of [1, 2, 3, 4] is too short", pad<1>(x, 2, 0, {PadMode::reflect}));
  CHECK_REFUSED(ValueError, "to remove some, use slice", pad<1>(x, -1, 0));
  CHECK_REFUSED(ShapeError, "cannot be split into 2 equal parts", split<2, 2>(x));
  CHECK_REFUSED(ShapeError, "the sizes must add up to 3", split<2>(x, {1, 1}));
  CHECK_REFUSED(ShapeError, "the sizes must add up to 3", split<2>(x, {4, -1}));
  CHECK_REFUSED(ShapeError, "index_add: the values [2] and the positions [1]",
                index_add<0>(pair, Vector<std::int64_t>{1}, pair));
  CHECK_REFUSED(ValueError, "scatter", scatter<0>(pair, Vector<std::int64_t>{0, 2}, pair).to_vector());
}
