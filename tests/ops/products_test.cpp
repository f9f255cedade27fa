#include <sampan/ops/conv.hpp>
#include <sampan/ops/matmul.hpp>
#include <sampan/ops/pool.hpp>
#include <string>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

template <class In>
Size2d size_option(const In& in, const std::string& name) {
  return {in.whole((name + "_rows").c_str()), in.whole((name + "_columns").c_str())};
}

template <class In>
Conv2dOptions conv_options(const In& in) {
  return {size_option(in, "stride"), size_option(in, "padding"), size_option(in, "dilation"), in.whole("groups")};
}

template <class In>
Window pool_window(const In& in) {
  return {size_option(in, "kernel_size"), size_option(in, "stride"), size_option(in, "padding")};
}

}  // namespace

TEST_CASE("matmul agrees with PyTorch") {
  CHECK_OPERATION_16("matmul 2 by 2", matmul(in.matrix(0), in.matrix(1)));
  CHECK_OPERATION("matmul 1 by 1", matmul(in.vector(0), in.vector(1)));
  CHECK_OPERATION("matmul 1 by 2", matmul(in.vector(0), in.matrix(1)));
  CHECK_OPERATION("matmul 2 by 1", matmul(in.matrix(0), in.vector(1)));
  CHECK_OPERATION("matmul 1 by 3", matmul(in.vector(0), in.cube(1)));
  CHECK_OPERATION("matmul 3 by 1", matmul(in.cube(0), in.vector(1)));
  CHECK_OPERATION("matmul 3 by 2", matmul(in.cube(0), in.matrix(1)));
  CHECK_OPERATION("matmul 2 by 3", matmul(in.matrix(0), in.cube(1)));
  CHECK_OPERATION("matmul 3 by 3", matmul(in.cube(0), in.cube(1)));
  CHECK_OPERATION("matmul 4 by 3", matmul(in.images(0), in.cube(1)));
  CHECK_OPERATION("matmul by its transpose", matmul(in.cube(0), transpose(in.cube(0))));
  CHECK_OPERATION("matmul of transposes", matmul(transpose(in.matrix(0)), transpose(in.matrix(1))));
  CHECK_OPERATION("matmul of a broadcast", matmul(broadcast_to<Shape<dyn, dyn>>(in.matrix(0), {3, 4}), in.matrix(1)));
}

TEST_CASE("linear agrees with PyTorch") {
  CHECK_OPERATION_16("linear", linear(in.matrix(0), in.weight_matrix(1), in.weight_vector(2)));
  CHECK_OPERATION("linear of a vector", linear(in.vector(0), in.weight_matrix(1), in.weight_vector(2)));
  CHECK_OPERATION("linear of sequences", linear(in.cube(0), in.weight_matrix(1)));
}

TEST_CASE("conv2d agrees with PyTorch") {
  CHECK_OPERATION_16("conv2d", conv2d(in.images(0), in.filters(1), in.weight_vector(2), conv_options(in)));
  CHECK_OPERATION("conv2d by default", conv2d(in.images(0), in.filters(1)));
}

TEST_CASE("pooling agrees with PyTorch") {
  CHECK_OPERATION_16("max_pool2d", max_pool2d(in.images(0), pool_window(in)));
  CHECK_OPERATION("avg_pool2d", avg_pool2d(in.images(0), pool_window(in), {in.whole("count_padding") != 0}));
  CHECK_OPERATION("max_pool2d<2>", max_pool2d<2>(in.images(0)));
  CHECK_OPERATION("max_pool2d<2>", max_pool2d(in.images(0), {.size = 2}));
  CHECK_OPERATION("avg_pool2d<Window>", avg_pool2d<Window{.size = 3, .stride = 2, .padding = 1}>(in.images(0)));
  CHECK_OPERATION("global_avg_pool2d", global_avg_pool2d(in.images(0)));
  CHECK_OPERATION("global_max_pool2d", global_max_pool2d(in.images(0)));
}

TEST_CASE("products refuse extents that do not fit") {
  static const auto x = Matrix<>::ones({2, 3});
  CHECK_REFUSED(ShapeError, "matmul: cannot multiply [2, 3] by [2, 3]", matmul(x, x));
  CHECK_REFUSED(ShapeError, "matmul: cannot multiply [2, 3] by [2];", matmul(x, Vector<>::ones({2})));
  CHECK_REFUSED(ShapeError, "matmul: cannot multiply [3] by [2, 3];", matmul(Vector<>::ones({3}), x));
  CHECK_REFUSED(ShapeError, "[2, 1, 1] by [3, 1, 1]", matmul(Cube<>::ones({2, 1, 1}), Cube<>::ones({3, 1, 1})));
  CHECK_REFUSED(ShapeError, "linear: needs 4 features on the last axis, but the input is [2, 3]",
                linear(x, Matrix<>::ones({5, 4})));
  CHECK_REFUSED(ShapeError, "linear: the bias must be [2], but it is [3]", linear(x, x, Vector<>::ones({3})));
}

TEST_CASE("convolution and pooling refuse windows that do not fit") {
  static const auto x = Images<>::ones({1, 4, 4, 2});
  static const auto filters = Images<>::ones({3, 3, 3, 2});
  CHECK_REFUSED(ShapeError, "conv2d: needs 3 channels, but the input is [1, 4, 4, 2]",
                conv2d(x, Images<>::ones({1, 1, 1, 3})));
  CHECK_REFUSED(ShapeError, "conv2d: the bias must be [3], but it is [2]", conv2d(x, filters, Vector<>::ones({2})));
  CHECK_REFUSED(ShapeError, "conv2d: a window that spans 5", conv2d(x, filters, {}, {.dilation = 2}));
  CHECK_REFUSED(ValueError, "cannot be divided into 2 groups", conv2d(x, filters, {}, {.groups = 2}));
  CHECK_REFUSED(ValueError, "cannot be divided into 0 groups", conv2d(x, filters, {}, {.groups = 0}));
  CHECK_REFUSED(ValueError, "but they are 3, 0, 1 and 0", conv2d(x, filters, {}, {.stride = 0}));
  CHECK_REFUSED(ValueError, "but they are 3, 1, 1 and -1", conv2d(x, filters, {}, {.padding = {0, -1}}));
  CHECK_REFUSED(ShapeError, "max_pool2d: a window that spans 5", max_pool2d(x, {.size = 5}));
  CHECK_REFUSED(ValueError, "avg_pool2d: needs dilation 1 and padding of at most half the size 2, but got 1 and 2",
                avg_pool2d(x, {.size = 2, .padding = 2}));
}
