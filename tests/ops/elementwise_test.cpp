#include <sampan/ops/activations.hpp>
#include <sampan/ops/arithmetic.hpp>
#include <sampan/ops/compare.hpp>
#include <sampan/ops/math.hpp>

#include "support/operation_check.hpp"
#include "support/own_formulas.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

template <class X>
X after_compound_assignments(X x, const X& other) {
  const X original = x;
  x += other;
  x *= original;
  x -= 2;
  x /= other;
  return x;
}

}  // namespace

TEST_CASE("elementary functions agree with PyTorch") {
  CHECK_OPERATION("exp", exp(in.matrix(0)));
  CHECK_OPERATION("log", log(in.matrix(0)));
  CHECK_OPERATION("log1p", log1p(in.matrix(0)));
  CHECK_OPERATION("sqrt", sqrt(in.matrix(0)));
  CHECK_OPERATION("square", square(in.matrix(0)));
  CHECK_OPERATION("abs", abs(in.matrix(0)));
  CHECK_OPERATION("sin", sin(in.matrix(0)));
  CHECK_OPERATION("cos", cos(in.matrix(0)));
  CHECK_OPERATION("clamp", clamp(in.matrix(0), in.real("min"), in.whole("max")));
  CHECK_OPERATION("elementwise", elementwise(Cubed{}, in.matrix(0)));
}

TEST_CASE("activations agree with PyTorch") {
  CHECK_OPERATION("relu", relu(in.matrix(0)));
  CHECK_OPERATION("relu6", relu6(in.matrix(0)));
  CHECK_OPERATION("leaky_relu", leaky_relu(in.matrix(0)));
  CHECK_OPERATION("leaky_relu with a slope", leaky_relu(in.matrix(0), in.real("negative_slope")));
  CHECK_OPERATION("elu", elu(in.matrix(0)));
  CHECK_OPERATION("elu with an alpha", elu(in.matrix(0), in.real("alpha")));
  CHECK_OPERATION("sigmoid", sigmoid(in.matrix(0)));
  CHECK_OPERATION("tanh", tanh(in.matrix(0)));
  CHECK_OPERATION("softplus", softplus(in.matrix(0)));
  CHECK_OPERATION("silu", silu(in.matrix(0)));
  CHECK_OPERATION("gelu", gelu(in.matrix(0)));
  CHECK_OPERATION("gelu_tanh", gelu_tanh(in.matrix(0)));
}

TEST_CASE("arithmetic on tensors agrees with PyTorch") {
  CHECK_OPERATION("negate", -in.matrix(0));
  CHECK_OPERATION("add", in.matrix(0) + in.matrix(1));
  CHECK_OPERATION("subtract", in.matrix(0) - in.matrix(1));
  CHECK_OPERATION("multiply", in.matrix(0) * in.matrix(1));
  CHECK_OPERATION("divide", in.matrix(0) / in.matrix(1));
  CHECK_OPERATION("pow", pow(in.matrix(0), in.matrix(1)));
  CHECK_OPERATION("maximum", maximum(in.matrix(0), in.matrix(1)));
  CHECK_OPERATION("minimum", minimum(in.matrix(0), in.matrix(1)));
  CHECK_OPERATION("across ranks", (in.vector(1) - in.cube(0)) * in.scalar(2) / in.vector(1));
  CHECK_OPERATION("compound", after_compound_assignments(in.matrix(0), in.matrix(1)));
}

TEST_CASE("arithmetic with numbers agrees with PyTorch") {
  CHECK_OPERATION("add a number", in.matrix(0) + in.real("number"));
  CHECK_OPERATION("add from a number", in.real("number") + in.matrix(0));
  CHECK_OPERATION("subtract a number", in.matrix(0) - in.real("number"));
  CHECK_OPERATION("subtract from a number", in.real("number") - in.matrix(0));
  CHECK_OPERATION("multiply a number", in.matrix(0) * in.real("number"));
  CHECK_OPERATION("multiply from a number", in.real("number") * in.matrix(0));
  CHECK_OPERATION_16("divide a number", in.matrix(0) / in.real("number"));
  CHECK_OPERATION_16("divide from a number", in.real("number") / in.matrix(0));
  CHECK_OPERATION_16("pow a number", pow(in.matrix(0), in.real("number")));
  CHECK_OPERATION("pow from a number", pow(in.real("number"), in.matrix(0)));
  CHECK_OPERATION("maximum a number", maximum(in.matrix(0), in.real("number")));
  CHECK_OPERATION("maximum from a number", maximum(in.real("number"), in.matrix(0)));
  CHECK_OPERATION("minimum a number", minimum(in.matrix(0), in.real("number")));
  CHECK_OPERATION("minimum from a number", minimum(in.real("number"), in.matrix(0)));
}

TEST_CASE("a number is not rounded to 16 bits") {
  CHECK_HOLDS(131072 / Matrix<float16>::full(4, {1, 1}), {1, 1}, {32768});
  CHECK_HOLDS(Matrix<float16>::full(4, {1, 1}) / 131072, {1, 1}, {0x1p-15});
  CHECK_HOLDS(pow(Matrix<bfloat16>::full(0x1p100, {1, 1}), 0.1), {1, 1}, {1024});
}

TEST_CASE("comparisons agree with PyTorch") {
  CHECK_OPERATION("==", in.matrix(0) == in.matrix(1));
  CHECK_OPERATION("!=", in.matrix(0) != in.matrix(1));
  CHECK_OPERATION("<", in.matrix(0) < in.matrix(1));
  CHECK_OPERATION("<=", in.matrix(0) <= in.matrix(1));
  CHECK_OPERATION(">", in.matrix(0) > in.matrix(1));
  CHECK_OPERATION(">=", in.matrix(0) >= in.matrix(1));
  CHECK_OPERATION("== a number", in.matrix(0) == in.real("number"));
  CHECK_OPERATION("!= a number", in.matrix(0) != in.real("number"));
  CHECK_OPERATION("< a number", in.matrix(0) < in.real("number"));
  CHECK_OPERATION("<= a number", in.matrix(0) <= in.real("number"));
  CHECK_OPERATION("> a number", in.matrix(0) > in.real("number"));
  CHECK_OPERATION(">= a number", in.matrix(0) >= in.real("number"));
  CHECK_OPERATION("== from a number", in.real("number") == in.matrix(0));
  CHECK_OPERATION("!= from a number", in.real("number") != in.matrix(0));
  CHECK_OPERATION("< from a number", in.real("number") < in.matrix(0));
  CHECK_OPERATION("<= from a number", in.real("number") <= in.matrix(0));
  CHECK_OPERATION("> from a number", in.real("number") > in.matrix(0));
  CHECK_OPERATION(">= from a number", in.real("number") >= in.matrix(0));
}

TEST_CASE("where agrees with PyTorch") {
  CHECK_OPERATION("where", where(in.integer_matrix(0) != 0, in.matrix(1), in.matrix(2)));
  CHECK_OPERATION("where a number", where(in.integer_matrix(0) != 0, in.matrix(1), -3));
  CHECK_OPERATION("where from a number", where(in.integer_matrix(0) != 0, 0.25, in.matrix(1)));
}

TEST_CASE("element-wise operations refuse bad operands") {
  CHECK_REFUSED(ShapeError, "add: [2, 3] and [2] do not broadcast", Matrix<>::ones({2, 3}) + Vector<>::ones({2}));
  CHECK_REFUSED(ShapeError, "multiply: [3] and [2]", Vector<>::ones({3}) * Vector<>::ones({2}));
  CHECK_REFUSED(ShapeError, "divide: [3] and [0]", Vector<>::ones({3}) / Vector<>::ones({0}));
  CHECK_REFUSED(ShapeError, "compare: [3] and [2]", Vector<>::ones({3}) < Vector<>::ones({2}));
  CHECK_REFUSED(ShapeError, "where: [3] and [2]", where(Vector<bool>::ones({3}), Vector<>::ones({2}), 0));
  CHECK_REFUSED(ValueError, "clamp: needs low <= high, but got 2 and 1", clamp(Vector<>::ones({3}), 2, 1));
  CHECK_REFUSED(ValueError, "holds nothing", exp(Matrix<>{}));
}
