#include <cmath>
#include <functional>
#include <map>
#include <sampan/debug/nan_check.hpp>
#include <sampan/debug/profiler.hpp>
#include <sampan/nn/cross_entropy.hpp>
#include <sampan/nn/pairwise_losses.hpp>
#include <sampan/nn/sequential.hpp>
#include <sampan/ops/embedding.hpp>
#include <sampan/ops/grad.hpp>
#include <sampan/ops/group_norm.hpp>
#include <sampan/ops/matmul.hpp>
#include <sampan/ops/slice.hpp>
#include <sampan/optim/optimizer.hpp>
#include <sampan/optim/sgd.hpp>
#include <sampan/tensor/custom_op.hpp>
#include <sampan/tensor/recompute.hpp>
#include <string>

#include "support/operation_check.hpp"
#include "support/own_formulas.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

template <class Y, class X>
X slope_of(const Y& y, const X& x) {
  return grad(sum(y), x, {.create_graph = true});
}

/// The checks hand over operands without gradients too, and run under NoGrad.
template <class X>
X tracked(const X& x) {
  return x.requires_grad() ? x : x.detach().set_requires_grad();
}

template <class Activation, class In, class X>
auto critic_scores(const In& in, const X& x) {
  using Layer = nn::Linear<dyn, dyn, Device, typename In::Weight>;
  nn::Sequential<Layer, Activation, Layer, nn::Tanh, Layer> net{Layer(3, 5), {}, Layer(5, 4), {}, Layer(4, 1)};
  std::size_t operand = 1;
  for (Layer* layer : {&net.template layer<0>(), &net.template layer<2>(), &net.template layer<4>()}) {
    lend_to(layer->weight, in.weight_matrix(operand++));
    lend_to(layer->bias, in.weight_vector(operand++));
  }
  return net(x);
}

template <class Activation, class In>
auto penalised_loss(const In& in) {
  const GradMode recording(true);
  const auto x = tracked(in.matrix(0));
  const auto scores = critic_scores<Activation>(in, x);
  return mean(scores) + 10 * mean(square(sqrt(sum<1>(square(slope_of(scores, x)))) - 1));
}

template <class In>
auto second_slope(const In& in) {
  const GradMode recording(true);
  const auto x = tracked(in.matrix(0));
  return slope_of(square(slope_of(critic_scores<nn::Silu>(in, x), x)), x);
}

using Reals = Matrix<double>;

/// With a = [2, 3] and b = [1, 3], all within (0, 1). `function` may ignore either.
void check_second_derivatives(const char* name, Reals (*function)(const Reals& a, const Reals& b)) {
  INFO(name);
  Reals a = Reals{{0.15, 0.8, 0.45}, {0.7, 0.3, 0.9}}.set_requires_grad();
  Reals b = Reals{{0.6, 0.35, 0.22}}.set_requires_grad();
  // The sine makes the gradient that reaches the operation depend on the inputs too.
  const auto loss = [&] { return sum(sin(function(a, b))) + sum(a * b); };
  for (const Reals* x : {&a, &b}) {
    const Reals recorded = grad(loss(), *x, {.create_graph = true});
    CHECK(max(abs(recorded - grad(loss(), *x))).item() < 1e-12);
    const auto first = [&]() -> Reals {
      const GradMode recording(true);
      return grad(loss(), *x, {.create_graph = true});
    };
    const auto second = [&]() -> Reals {
      const GradMode recording(true);
      return slope_of(sin(first()), *x);
    };
    for (const std::function<Reals()>& derivative : {std::function<Reals()>(first), std::function<Reals()>(second)}) {
      const GradientCheck check = check_gradients(derivative, a, b);
      INFO(check.message);
      CHECK(static_cast<bool>(check));
    }
  }
}

#define CHECK_SECOND(...)   \
  check_second_derivatives( \
      #__VA_ARGS__,         \
      []([[maybe_unused]] const Reals& a, [[maybe_unused]] const Reals& b) -> Reals { return __VA_ARGS__; })

template <class X>
Reals as_matrix(const X& x) {
  return reshape<Shape<1, dyn>>(x);
}

struct Doubling {
  static constexpr const char* name = "doubling";
  static auto forward(const auto& x) { return x * 2; }
  static auto backward(const auto& dy, const auto& /*y*/, const auto& /*x*/) { return dy * 2; }
};

Matrix<> graph_input() { return Matrix<>{{1, 2}, {3, 4}}.set_requires_grad(); }

template <class Function>
void differentiate_through(const Function& function) {
  const Matrix<> x = graph_input();
  slope_of(function(x), x);
}

}  // namespace

TEST_CASE("a gradient penalty on an MLP agrees with PyTorch") {
  CHECK_OPERATION("gradient penalty", penalised_loss<nn::Gelu>(in));
  CHECK_OPERATION("gradient penalty with a fused ReLU", penalised_loss<nn::Relu>(in));
  CHECK_OPERATION("third derivatives", second_slope(in));
}

TEST_CASE("second and third derivatives of group norm agree with finite differences") {
  CHECK_SECOND(group_norm(a, 1, reshape<Shape<dyn>>(b), reshape<Shape<dyn>>(b), 0.1));
}

TEST_CASE("a recorded gradient goes through a number beside 16-bit elements") {
  const auto x = Vector<bfloat16>::full(2, {1}).set_requires_grad();
  CHECK_HOLDS(slope_of(slope_of(pow(x, 3) + 8 / x, x), x), {1}, {14});
}

TEST_CASE("second and third derivatives of functions and activations agree with finite differences") {
  CHECK_SECOND(exp(a));
  CHECK_SECOND(log(a));
  CHECK_SECOND(log1p(a));
  CHECK_SECOND(sqrt(a));
  CHECK_SECOND(square(a));
  CHECK_SECOND(sin(a));
  CHECK_SECOND(cos(a));
  CHECK_SECOND(abs(a - 0.5));
  CHECK_SECOND(relu(a - 0.5));
  CHECK_SECOND(leaky_relu(a - 0.5));
  CHECK_SECOND(elu(a - 0.5));
  CHECK_SECOND(sigmoid(a - 0.5));
  CHECK_SECOND(tanh(a - 0.5));
  CHECK_SECOND(softsign(a - 0.5));
  CHECK_SECOND(softplus(a - 0.5));
  CHECK_SECOND(silu(a - 0.5));
  CHECK_SECOND(gelu(a - 0.5));
  CHECK_SECOND(gelu_tanh(a - 0.5));
  CHECK_SECOND(relu6(a * 10 - 2.5));
  CHECK_SECOND(clamp(a, 0.25, 0.75));
}

TEST_CASE("second and third derivatives of arithmetic and losses agree with finite differences") {
  CHECK_SECOND(a + b);
  CHECK_SECOND(a - b);
  CHECK_SECOND(b - a);
  CHECK_SECOND(a * b);
  CHECK_SECOND(a * a);
  CHECK_SECOND(a / b);
  CHECK_SECOND(b / a);
  CHECK_SECOND(2 - 3 * a);
  CHECK_SECOND(1 / a);
  CHECK_SECOND(pow(a, b));
  CHECK_SECOND(pow(a - 0.5, 3));
  CHECK_SECOND(pow(2, a));
  CHECK_SECOND(maximum(a, b));
  CHECK_SECOND(minimum(a, b));
  CHECK_SECOND(where(a > b, a * a, b));
  CHECK_SECOND(unreduced::mse_loss(a, a * b));
  CHECK_SECOND(unreduced::smooth_l1_loss(a, a * b, {.beta = 0.3}));
  CHECK_SECOND(unreduced::binary_cross_entropy(a, a * b));
  CHECK_SECOND(unreduced::binary_cross_entropy_with_logits(a, a * b, {.positive_weight = 2}));
  CHECK_SECOND(unreduced::pairwise_hinge_loss(a, a * b, {.margin = 0.3}));
  CHECK_SECOND(unreduced::pairwise_sigmoid_loss(a, a * b));
  CHECK_SECOND(unreduced::pairwise_logistic_loss(a, a * b));
}

TEST_CASE("second and third derivatives of reductions, views and linear agree with finite differences") {
  CHECK_SECOND(as_matrix(sum(a)));
  CHECK_SECOND(sum<0>(a, keep_axes));
  CHECK_SECOND(as_matrix(mean<1>(a)));
  CHECK_SECOND(as_matrix(variance<1>(a)));
  CHECK_SECOND(as_matrix(max<0>(a)));
  CHECK_SECOND(min<1>(a * b, keep_axes));
  CHECK_SECOND(as_matrix(mse_loss(a, a * b)));
  CHECK_SECOND(as_matrix(mean_loss(a, b.detach() > 0.3)));
  CHECK_SECOND(transpose(a) * 2);
  CHECK_SECOND(as_matrix(transpose(a)));
  CHECK_SECOND(copy(a));
  CHECK_SECOND(broadcast_to<Shape<2, 3>>(b));
  CHECK_SECOND(squeeze<0>(unsqueeze<0>(a)));
  CHECK_SECOND(linear(a, b));
  CHECK_SECOND(linear(a, a, sum<1>(a)));
  CHECK_SECOND(as_matrix(linear(unsqueeze<1>(a), b)));
  CHECK_SECOND(as_matrix(linear(squeeze<0>(b), a)));
}

TEST_CASE("a user's functor has second derivatives with no more code") {
  Reals x = Reals{{0.15, 0.8, 0.45}, {0.7, 0.3, 0.95}}.set_requires_grad();
  const auto y = [&] { return sum(elementwise(EveryLaneFunction{}, x)); };
  CHECK(max(abs(grad(y(), x, {.create_graph = true}) - grad(y(), x))).item() < 1e-12);
  const auto slope = [&] {
    const GradMode recording(true);
    return grad(y(), x, {.create_graph = true});
  };
  const GradientCheck check = check_gradients(slope, x);
  INFO(check.message);
  CHECK(static_cast<bool>(check));
}

/// max(x, 0)^3, with lanes that are zero because they are value-initialised.
struct RectifiedCube {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return where(x <= L{}, L{}, x * x * x);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    L slope{};
    slope += where(x > L{}, 3 * x * x, L{});
    return dy * where(x <= L{}, L{}, slope);
  }
};

TEST_CASE("a value-initialised lane is zero in a second derivative too") {
  const auto x = Tensor<Shape<3>>{-1, 2, 3}.set_requires_grad();
  const auto slope = slope_of(elementwise(RectifiedCube{}, x), x);
  CHECK(slope.to_vector() == std::vector<float>{0, 12, 27});
  CHECK(grad(sum(slope), x).to_vector() == std::vector<float>{0, 12, 18});
}

/// It compiles only for lanes of one value, as those of double are.
struct BranchingRectifier {
  template <class L>
  SAMPAN_HD L operator()(const L& x) const {
    return x > 0 ? x : L(0);
  }
  template <class L>
  SAMPAN_HD L backward(const L& x, const L& dy) const {
    return x > 0 ? dy : L(0);
  }
};

TEST_CASE("a functor that branches has a first derivative, and is refused a second") {
  const auto x = Tensor<Shape<3>, double>{-1, 2, 3}.set_requires_grad();
  const auto y = [&] { return sum(elementwise(BranchingRectifier{}, x)); };
  CHECK(grad(y(), x).to_vector() == std::vector<double>{0, 1, 1});
  CHECK_THROWS_WITH(grad(y(), x, {.create_graph = true}), ContainsSubstring("where()"));
}

TEST_CASE("second derivatives stay finite where a formula overflows on its way") {
  const auto x = Vector<>{-200, -12, 0, 200}.set_requires_grad();
  const NanCheck check;
  const auto curvature = [&](const auto& y) { return grad(sum(slope_of(y, x)), x).to_vector(); };
  for (const auto& [found, at_zero] : {std::pair{curvature(softplus(x)), 0.25},
                                       {curvature(silu(x)), 0.5},
                                       {curvature(gelu_tanh(x)), 0.79788},
                                       {curvature(elu(x)), 1}}) {
    for (std::size_t i = 0; i < 4; ++i) CHECK_THAT(found[i], WithinAbs(i == 2 ? at_zero : 0, 1e-4));
  }
}

TEST_CASE("second derivatives go through casts and 16-bit layers") {
  // y = sum((w x)^2), so dy/dx = 2 w^2 x, whose sum has the slope 4 w sum(x) in w.
  const auto x = Matrix<>{{1}, {2}}.set_requires_grad();
  const auto w = Matrix<>{{3}}.set_requires_grad();
  const auto slope = slope_of(square(cast<double>(linear(cast<bfloat16>(x), w))), x);
  CHECK_HOLDS(slope, {2, 1}, {18, 36});
  sum(slope).backward();
  CHECK_HOLDS(w.grad(), {1, 1}, {36});
  CHECK_HOLDS(x.grad(), {2, 1}, {18, 18});
}

TEST_CASE("grad goes through any operation, stops at any tensor, and leaves no gradient") {
  const Matrix<> x = graph_input();
  const Matrix<> w = graph_input();
  const Matrix<> hidden = x * 2;
  const auto y = sum(matmul(hidden, w));
  CHECK_HOLDS(grad(y, hidden, {.keep_graph = true}), {2, 2}, {3, 7, 3, 7});
  CHECK_HOLDS(grad(y, y), {}, {1});
  const auto slope = grad(y, x);
  CHECK_HOLDS(slope, {2, 2}, {6, 14, 6, 14});
  CHECK_FALSE(slope.requires_grad());
  CHECK_FALSE(x.has_grad());
  CHECK_FALSE(w.has_grad());
  CHECK_THROWS_WITH(grad(y, x), ContainsSubstring("already went through"));

  CHECK_HOLDS(grad(sum(embedding(Vector<std::int64_t>{1, 1}, w)), w), {2, 2}, {0, 0, 2, 2});
  CHECK_FALSE(w.has_grad());
}

TEST_CASE("a constant gradient has the derivative zero") {
  const Matrix<> x = graph_input();
  const auto slope = slope_of(relu(x - 2.5), x);
  CHECK_HOLDS(slope, {2, 2}, {0, 0, 1, 1});
  CHECK_HOLDS(grad(sum(slope), x, {.keep_graph = true}), {2, 2}, {0, 0, 0, 0});
  CHECK_HOLDS(slope_of(slope, x), {2, 2}, {0, 0, 0, 0});
}

TEST_CASE("an optimizer minimises a gradient penalty, and leaves frozen parameters alone") {
  // y = b a x, so the penalty is (a b)^2, with the slope 2 a b^2 in a.
  nn::Sequential<nn::Linear<1, 1, Device>, nn::Linear<1, 1, Device>> net;
  net.layer<0>().weight.fill(2);
  net.layer<1>().weight.fill(3);
  net.layer<1>().weight.set_frozen(true);
  optim::Optimizer opt{net, optim::Sgd{.lr = 0.125}};
  const auto x = Matrix<>{{5}}.set_requires_grad();
  const auto penalty = [&] { return sum(square(slope_of(net(x), x))); };
  opt.minimize(penalty());
  CHECK_HOLDS(net.layer<0>().weight, {1, 1}, {-2.5});
  CHECK_HOLDS(net.layer<1>().weight, {1, 1}, {3});
  CHECK_FALSE(x.has_grad());

  const auto y = net(x);
  net.layer<1>().weight.fill(1);
  CHECK_THROWS_WITH(slope_of(y, x), ContainsSubstring("has been changed since the forward pass"));
}

TEST_CASE("the profiler and the NaN check see each rule of create_graph") {
  const auto x = Vector<>{0, 1}.set_requires_grad();
  const Profiler profiler;
  slope_of(tanh(x), x);
  std::map<std::string, Index> calls;
  for (const ProfileRow& row : profiler.rows()) calls[row.operation + (row.backward ? "'" : "")] = row.calls;
  CHECK(calls == std::map<std::string, Index>{{"tanh", 1}, {"tanh'", 1}, {"sum", 1}, {"sum'", 1}, {"grad", 1}});

  const NanCheck check;
  CHECK_THROWS_WITH(slope_of(sqrt(square(x)), x), ContainsSubstring("the backward pass of square gave 1 NaN"));
  CHECK_THROWS_WITH(log(x - 2), ContainsSubstring("log, operation"));
}

TEST_CASE("create_graph refuses other operations by name") {
  CHECK_REFUSED(AutogradError, "cannot go through matmul",
                differentiate_through([](const auto& x) { return matmul(x, x); }));
  CHECK_REFUSED(AutogradError, "cannot go through softmax",
                differentiate_through([](const auto& x) { return x + softmax(x); }));
  CHECK_REFUSED(AutogradError, "cannot go through slice",
                differentiate_through([](const auto& x) { return slice<0>(x, 0, 1); }));
  CHECK_REFUSED(AutogradError, "cannot go through doubling",
                differentiate_through([](const auto& x) { return custom_op(Doubling{}, x); }));
  CHECK_REFUSED(AutogradError, "cannot go through recompute", differentiate_through([](const auto& x) {
                  return recompute([](const auto& input) { return tanh(input); }, x);
                }));

  // An operation that is not between x and y needs only its usual rule.
  const Matrix<> x = graph_input();
  const Matrix<> w = graph_input();
  sum(slope_of(x * custom_op(Doubling{}, w), x)).backward();
  CHECK_HOLDS(w.grad(), {2, 2}, {2, 2, 2, 2});
}

TEST_CASE("grad refuses tensors that are not connected") {
  CHECK_REFUSED(AutogradError, "x takes no gradient", grad(sum(graph_input()), Matrix<>::ones({2, 2})));
  CHECK_REFUSED(AutogradError, "y does not depend on x", grad(sum(graph_input()), graph_input()));
  CHECK_REFUSED(AutogradError, "computed under NoGrad", grad(sum(graph_input()).detach(), graph_input()));
}
