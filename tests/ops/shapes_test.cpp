#include <concepts>
#include <cstdint>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/conv.hpp>
#include <sampan/ops/convert.hpp>
#include <sampan/ops/embedding.hpp>
#include <sampan/ops/gather.hpp>
#include <sampan/ops/grad.hpp>
#include <sampan/ops/join.hpp>
#include <sampan/ops/matmul.hpp>
#include <sampan/ops/pool.hpp>
#include <sampan/ops/reduce.hpp>
#include <sampan/ops/slice.hpp>
#include <sampan/ops/top_k.hpp>
#include <utility>
#include <vector>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

// Only for decltype.
template <Index... Extents>
[[maybe_unused]] const Tensor<Shape<Extents...>, float, Device> reals_of;
template <Index... Extents>
[[maybe_unused]] const Tensor<Shape<Extents...>, std::int64_t, Device> integers_of;

template <class X, Index... Extents>
constexpr bool has_shape = std::same_as<typename X::ShapeType, Shape<Extents...>>;

static_assert(has_shape<decltype(reals_of<dyn, 1> + reals_of<3>), dyn, 3>);
static_assert(has_shape<decltype(reals_of<dyn, 3> < reals_of<2, dyn>), 2, 3>);
static_assert(has_shape<decltype(sum<0, -1>(reals_of<dyn, 3, 4>)), 3>);
static_assert(has_shape<decltype(mean<0>(reals_of<dyn, 3>, keep_axes)), 1, 3>);
static_assert(has_shape<decltype(argmax(reals_of<dyn, 3, 4>)), dyn, 3>);
static_assert(has_shape<decltype(top_k(reals_of<2, 3>, 1).values), 2, dyn>);
static_assert(has_shape<decltype(permute<2, 0, 1>(reals_of<dyn, 3, 4>)), 4, dyn, 3>);
static_assert(has_shape<decltype(transpose(reals_of<dyn, 3, 4>)), dyn, 4, 3>);
static_assert(has_shape<decltype(flatten(reals_of<dyn, 4, 6, 3>)), dyn, 72>);
static_assert(has_shape<decltype(slice<1, 1, 3>(reals_of<dyn, 3, 4>)), dyn, 2, 4>);
static_assert(has_shape<decltype(select<1>(reals_of<dyn, 3, 4>, 0)), dyn, 4>);
static_assert(has_shape<decltype(concat<1>(reals_of<dyn, 3>, reals_of<2, 3>)), 2, 6>);
static_assert(has_shape<decltype(concat<0>(reals_of<dyn, 3>, reals_of<2, 3>)), dyn, 3>);
static_assert(has_shape<decltype(stack<-1>(reals_of<dyn, 3>, reals_of<dyn, 3>)), dyn, 3, 2>);
static_assert(has_shape<decltype(gather<1>(reals_of<2, 3>, integers_of<2, 5>)), 2, 5>);
static_assert(has_shape<decltype(embedding(integers_of<2, 5>, reals_of<dyn, 3>)), 2, 5, 3>);
static_assert(has_shape<decltype(matmul(reals_of<dyn, 3, 4>, reals_of<4, 5>)), dyn, 3, 5>);
static_assert(has_shape<decltype(matmul(reals_of<3>, reals_of<dyn, 3, 4>)), dyn, 4>);
static_assert(has_shape<decltype(linear(reals_of<dyn, 3>, reals_of<2, 3>)), dyn, 2>);
static_assert(has_shape<decltype(conv2d(reals_of<dyn, 4, 6, 3>, reals_of<8, 1, 1, 3>)), dyn, dyn, dyn, 8>);
static_assert(has_shape<decltype(max_pool2d<2>(reals_of<dyn, 4, 6, 3>)), dyn, 2, 3, 3>);
static_assert(has_shape<decltype(global_avg_pool2d(reals_of<dyn, 4, 6, 3>)), dyn, 3>);

}  // namespace

TEST_CASE("changes of shape agree with PyTorch") {
  CHECK_OPERATION("reshape", reshape<Shape<dyn, 4>>(in.cube(0)));
  CHECK_OPERATION("reshape with extents", reshape<Shape<dyn, dyn, dyn>>(in.cube(0), {4, dyn, 1}));
  CHECK_OPERATION("permute", permute<-1, 0, 1>(in.cube(0)));
  CHECK_OPERATION("transpose", transpose(in.cube(0)));
  CHECK_OPERATION("transpose<0, -1>", transpose<0, -1>(in.cube(0)));
  CHECK_OPERATION("unsqueeze", unsqueeze<-2>(in.cube(0)));
  CHECK_OPERATION("squeeze", squeeze<1>(in.cube(0)));
  CHECK_OPERATION("broadcast_to", broadcast_to<Shape<dyn, dyn, dyn>>(in.matrix(0), {2, 3, 4}));
  CHECK_OPERATION("flatten", flatten(in.cube(0)));
  CHECK_OPERATION("flatten images", flatten(in.images(0)));
  CHECK_OPERATION("flatten images as they lie", flatten(in.images(0), FlattenOrder::memory));
}

TEST_CASE("copies and casts agree with PyTorch") {
  CHECK_OPERATION("copy", copy(in.cube(0)));
  CHECK_OPERATION("copy", contiguous(in.cube(0)));
  CHECK_OPERATION("copy", to_device<Device>(to_device<Cpu>(in.cube(0))));
  CHECK_OPERATION_16("cast", cast<double>(cast<float>(in.matrix(0))));
}

TEST_CASE("views share their elements and copies do not") {
  Matrix<> x{{1, 2}, {3, 4}};
  const auto view = transpose(x);
  const auto row = select<0>(x, 1);
  const auto same = contiguous(x);
  const auto copied = copy(x);
  const auto packed = contiguous(view);
  x.fill(7);
  CHECK_HOLDS(view, {2, 2}, {7, 7, 7, 7});
  CHECK_HOLDS(row, {2}, {7, 7});
  CHECK_HOLDS(same, {2, 2}, {7, 7, 7, 7});
  CHECK_HOLDS(copied, {2, 2}, {1, 2, 3, 4});
  CHECK_HOLDS(packed, {2, 2}, {1, 3, 2, 4});
  CHECK(packed.is_contiguous());
}

TEST_CASE("slices agree with PyTorch") {
  CHECK_OPERATION("slice", slice<1>(in.cube(0), in.whole("start"), in.whole("stop"), in.whole("step")));
  CHECK_OPERATION("static slice", slice<-2, 1, 3>(in.cube(0)));
  CHECK_OPERATION("select", select<-1>(in.cube(0), in.whole("position")));
}

TEST_CASE("joins agree with PyTorch") {
  CHECK_OPERATION("concat<0>", concat<0>(in.matrix(0), in.matrix(1), in.matrix(0)));
  CHECK_OPERATION("concat<-1>", concat<-1>(std::vector{in.matrix(0), in.matrix(1)}));
  CHECK_OPERATION("stack", stack(in.matrix(0), in.matrix(1), in.matrix(0)));
  CHECK_OPERATION("stack<-1>", stack<-1>(std::vector{in.matrix(0), in.matrix(1)}));
}

TEST_CASE("picks agree with PyTorch") {
  CHECK_OPERATION("gather<0>", gather<0>(in.matrix(0), in.integer_matrix(1)));
  CHECK_OPERATION("gather<-1>", gather<-1>(in.matrix(0), in.integer_matrix(1)));
  CHECK_OPERATION("index_select", index_select<1>(in.cube(0), in.integer_vector(1)));
  CHECK_OPERATION("embedding", embedding(in.integer_matrix(0), in.matrix(1)));
  CHECK_OPERATION("embedding twice",
                  embedding(in.integer_matrix(0), in.matrix(1)) * embedding(in.integer_matrix(0) + 1, in.matrix(1)));
  CHECK_OPERATION("embedding and dense use", embedding(in.integer_matrix(0), in.matrix(1)) * sum(in.matrix(1)));
}

TEST_CASE("changes of shape refuse extents that do not fit") {
  static const auto x = Cube<>::ones({2, 3, 5});
  CHECK_REFUSED(ShapeError, "reshape: 30 elements do not make [dyn, 4]", reshape<Shape<dyn, 4>>(x));
  CHECK_REFUSED(ShapeError, "reshape: needs [dyn, 4], but got [5, 6]", reshape<Shape<dyn, 4>>(x, {5, 6}));
  CHECK_REFUSED(ShapeError, "squeeze: axis 1 of [2, 3, 5]", squeeze<1>(x));
  CHECK_REFUSED(ShapeError, "[2, 3, 5] does not fit into [2, 1, 5]", broadcast_to<Shape<dyn, dyn, dyn>>(x, {2, 1, 5}));
  CHECK_REFUSED(ShapeError, "concat: tensor 1 is [2, 5, 3] but the first is [2, 3, 5]", concat<0>(x, transpose(x)));
  CHECK_REFUSED(ShapeError, "stack: needs [2, 3], but got [3, 2]",
                stack(Matrix<>::ones({2, 3}), Matrix<>::ones({3, 2})));
  CHECK_REFUSED(ValueError, "concat: needs at least one", concat<-1>(std::vector<Matrix<>>{}));
  CHECK_REFUSED(ValueError, "stack: needs at least one", stack<-1>(std::vector<Matrix<>>{}));
}

TEST_CASE("slices and picks refuse positions outside their axis") {
  using Positions = Matrix<std::int64_t>;
  static const auto x = Matrix<>::ones({2, 3});
  CHECK_REFUSED(ValueError, "slice: from 1 to 4 in steps of 1 does not lie within axis 1 of [2, 3]", slice<1>(x, 1, 4));
  CHECK_REFUSED(ValueError, "slice: from 2 to 1", slice<1>(x, 2, 1));
  CHECK_REFUSED(ValueError, "in steps of 0", slice<1>(x, 0, 2, 0));
  CHECK_REFUSED(ValueError, "select: position -3 is outside axis 0 of [2, 3]", select<0>(x, -3));
  CHECK_REFUSED(ShapeError, "gather: the positions are [1, 1]", gather<-1>(x, Positions::zeros({1, 1})));
  // A GPU reports bad data at the next read.
  CHECK_REFUSED(ValueError, "gather: found the index 3", gather<-1>(x, Positions::full(3, {2, 1})).to_vector());
  CHECK_REFUSED(ValueError, "index_select: found the index -1",
                index_select<0>(x, Vector<std::int64_t>{0, -1}).to_vector());
  CHECK_REFUSED(ValueError, "embedding: found the index 2", embedding(Positions::full(2, {1, 1}), x).to_vector());
}

TEST_CASE("a transpose's gradient is right whatever strides it arrives with") {
  auto x = Matrix<>::ones({2, 3});
  x.set_requires_grad();
  const auto weights = reshape<Shape<dyn, dyn>>(Vector<>{1, 2, 3, 4, 5, 6}, {2, 3});
  const auto turned = transpose(x);
  const auto whole = sum(transpose(turned) * weights);
  const auto part = sum(slice<0>(turned, 1, 2));

  const auto of_turned = grad(sum(turned), turned);
  CHECK(of_turned.is_contiguous());
  CHECK(of_turned.to_vector() == std::vector<float>(6, 1));
  // The slice adds to a strided gradient, or the other way round.
  (GENERATE(true, false) ? whole + part : part + whole).backward();
  CHECK(x.grad().to_vector() == std::vector<float>{1, 3, 3, 4, 6, 6});
}
