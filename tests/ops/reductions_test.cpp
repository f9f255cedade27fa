#include <cstdint>
#include <sampan/ops/reduce.hpp>
#include <sampan/ops/softmax.hpp>
#include <sampan/ops/top_k.hpp>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

template <class In, class Result>
auto values_and_indices(const In& in, const Result& result) {
  in.also(result.indices);
  return result.values;
}

}  // namespace

TEST_CASE("sums and moments agree with PyTorch") {
  CHECK_OPERATION_16("sum", sum(in.cube(0)));
  CHECK_OPERATION_16("sum<1>", sum<1>(in.cube(0)));
  CHECK_OPERATION("sum<0, -1> kept", sum<0, -1>(in.cube(0), keep_axes));
  CHECK_OPERATION_16("mean", mean(in.cube(0)));
  CHECK_OPERATION("mean<1>", mean<1>(in.cube(0)));
  CHECK_OPERATION("mean<0, -1> kept", mean<0, -1>(in.cube(0), keep_axes));
  CHECK_OPERATION("variance", variance(in.cube(0)));
  CHECK_OPERATION_16("variance<1>", variance<1>(in.cube(0)));
  CHECK_OPERATION("variance<0, -1> kept", variance<0, -1>(in.cube(0), keep_axes));
}

TEST_CASE("16-bit sums accumulate in float") {
  // Counting in bfloat16 stops at 256, and float16 ends at 65504.
  CHECK_HOLDS(sum(Cube<bfloat16>::ones({4, 32, 32})), {}, {4096});
  CHECK_HOLDS(mean(Cube<float16>::full(1024, {4, 32, 32})), {}, {1024});
}

TEST_CASE("extremes agree with PyTorch") {
  CHECK_OPERATION("max", max(in.cube(0)));
  CHECK_OPERATION("max<1>", max<1>(in.cube(0)));
  CHECK_OPERATION("max<0, -1> kept", max<0, -1>(in.cube(0), keep_axes));
  CHECK_OPERATION("min", min(in.cube(0)));
  CHECK_OPERATION("min<1>", min<1>(in.cube(0)));
  CHECK_OPERATION("min<0, -1> kept", min<0, -1>(in.cube(0), keep_axes));
}

TEST_CASE("the positions of extremes agree with PyTorch") {
  CHECK_OPERATION("argmax", argmax(in.cube(0)));
  CHECK_OPERATION("argmax<0>", argmax<0>(in.cube(0)));
  CHECK_OPERATION("argmin", argmin(in.cube(0)));
  CHECK_OPERATION("argmin<0>", argmin<0>(in.cube(0)));
  CHECK_OPERATION("top_k", values_and_indices(in, top_k(in.cube(0), in.whole("k"))));
  CHECK_OPERATION("top_k<0> smallest", values_and_indices(in, top_k<0>(in.cube(0), in.whole("k"), {.largest = false})));
}

// PyTorch leaves this order open.
TEST_CASE("top_k lists equals in their order") {
  const Vector<> x{1, 3, 1, 3, 3};
  CHECK_HOLDS(top_k(x, 4).indices, {4}, {1, 3, 4, 0});
  CHECK_HOLDS(top_k(x, 3, {.largest = false}).indices, {3}, {0, 2, 1});
}

TEST_CASE("softmax agrees with PyTorch") {
  CHECK_OPERATION_16("softmax", softmax(in.cube(0)));
  CHECK_OPERATION("softmax<-3>", softmax<-3>(in.cube(0)));
  CHECK_OPERATION_16("log_softmax", log_softmax(in.cube(0)));
  CHECK_OPERATION("log_softmax<-3>", log_softmax<-3>(in.cube(0)));
}

TEST_CASE("reductions refuse to choose from too few values") {
  CHECK_REFUSED(ShapeError, "max: [2, 0, 3] has no elements", max<1>(Cube<>::ones({2, 0, 3})));
  CHECK_REFUSED(ShapeError, "min: [2, 0, 3] has no elements", min(Cube<>::ones({2, 0, 3})));
  CHECK_REFUSED(ValueError, "argmax: cannot take 1 values from axis 2 of [2, 3, 0]", argmax(Cube<>::ones({2, 3, 0})));
  CHECK_REFUSED(ValueError, "top_k: cannot take 4 values from axis 0 of [3]", top_k(Vector<>::ones({3}), 4));
  CHECK_REFUSED(ValueError, "top_k: cannot take -1 values", top_k(Vector<>::ones({3}), -1));
  CHECK_HOLDS(max<1>(Cube<>::ones({0, 2, 3})), {0, 3}, {});
  CHECK_HOLDS(argmax(Cube<>::ones({0, 2, 3})), {0, 2}, {});
}
