#include <cstddef>
#include <functional>
#include <new>
#include <thread>
#include <tuple>

#include "support/catch.hpp"
#include "support/own_formulas.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

using Doubles = Tensor<Shape<dyn>, double, Device>;

/// a^2 b, with a gradient for b that can be made wrong.
struct SquareTimes {
  static constexpr const char* name = "square_times";
  double error = 0;

  static auto forward(const auto& a, const auto& b) { return a * a * b; }
  auto backward(const auto& dy, const auto& /*y*/, const auto& a, const auto& b) const {
    return std::tuple{dy * 2 * a * b, dy * a * a + error};
  }
};

/// The identity, whose backward first does something else.
struct WithSideEffect {
  std::function<void(Vector& dy)> effect;

  static Vector forward(const Vector& x) { return x; }
  Vector backward(Vector dy, const Vector& /*y*/, const Vector& /*x*/) const {
    effect(dy);
    return dy;
  }
};

}  // namespace

TEST_CASE("gradients of branches and shared inputs add up") {
  Vector x{1, 2};
  x.set_requires_grad();
  const auto shared = x * x;
  sum(shared + shared * x + x).backward();  // 2x + 3x^2 + 1
  CHECK(x.grad().to_vector() == Floats{6, 17});

  const auto first = x.grad();
  sum(x).backward();
  CHECK(x.grad().to_vector() == Floats{7, 18});
  CHECK(first.to_vector() == Floats{6, 17});
  x.clear_grad();
  CHECK_FALSE(x.has_grad());
}

TEST_CASE("one gradient handed to two inputs is not shared by them") {
  Vector a{1, 2};
  Vector b{3, 4};
  a.set_requires_grad();
  b.set_requires_grad();
  sum((a + b) * Vector{1, 10}).backward();
  sum(a).backward();
  CHECK(a.grad().to_vector() == Floats{2, 11});
  CHECK(b.grad().to_vector() == Floats{1, 10});
}

TEST_CASE("NoGrad and detach cut the graph") {
  Vector x{3};
  x.set_requires_grad();
  {
    const NoGrad no_grad;
    CHECK_FALSE((x * x).requires_grad());
    CHECK_THROWS_WITH(sum(x * x).backward(), ContainsSubstring("NoGrad"));
  }
  sum(x * x.detach()).backward();
  CHECK(x.grad().item() == 3);
  CHECK_THROWS_AS((x * x).grad(), AutogradError);
}

TEST_CASE("NoGrad affects only its own thread", "[threads]") {
  const NoGrad no_grad;
  bool enabled_elsewhere = false;
  std::thread([&] { enabled_elsewhere = grad_enabled(); }).join();
  CHECK(enabled_elsewhere);
  CHECK_FALSE(grad_enabled());
}

TEST_CASE("a second backward needs keep_graph") {
  Vector x{3};
  x.set_requires_grad();
  const auto loss = sum(x * x);
  loss.backward({.keep_graph = true});
  loss.backward();
  CHECK_THROWS_WITH(loss.backward(), ContainsSubstring("keep_graph"));
  CHECK(x.grad().item() == 12);
}

TEST_CASE("changing a value that backward needs is an error that changes nothing") {
  Vector x{1, 2};
  Vector bystander{5};
  Vector data{3, 4};
  x.set_requires_grad();
  bystander.set_requires_grad();
  const auto loss = sum(x * data) + sum(bystander);
  slice<0>(data, 0, 1).fill(0);
  CHECK_THROWS_WITH(loss.backward(), ContainsSubstring("multiply") && ContainsSubstring("changed since"));
  CHECK_FALSE(x.has_grad());
  CHECK_FALSE(bystander.has_grad());

  const auto unaffected = sum(x + data);
  data.fill(1);
  unaffected.backward();
  CHECK(x.grad().to_vector() == Floats{1, 1});
  CHECK_THROWS_AS((x * x).fill(0), AutogradError);
}

TEST_CASE("a graph 100,000 nodes deep neither overflows the stack nor leaks") {
  const std::size_t held_before = memory_usage<Device>().in_use;
  for (const bool runs_backward : {true, false}) {
    Vector x{1};
    x.set_requires_grad();
    Vector y = x;
    for (int i = 0; i < 50000; ++i) y = relu(y) + x;
    if (!runs_backward) continue;
    sum(y).backward();
    CHECK(x.grad().item() == 50001);
  }
  CHECK(memory_usage<Device>().in_use == held_before);
}

TEST_CASE("a user's operation has the gradient that it gives") {
  Doubles a{1, -2, 3};
  Doubles b{0.5, 4, -1};
  CHECK(custom_op(SquareTimes{}, a, b).to_vector() == std::vector<double>{0.5, 16, -9});
  CHECK(check_gradients([&] { return custom_op(SquareTimes{}, a, b); }, a, b).passed);
  CHECK(check_gradients([&] { return elementwise(Cubed{}, a); }, a).passed);
  CHECK(elementwise(Cubed{}, Vector{2, -3}).to_vector() == Floats{8, -27});

  const auto loss = sum(custom_op(SquareTimes{}, a, b));
  b.fill(0);
  CHECK_THROWS_WITH(loss.backward(), ContainsSubstring("square_times"));
}

TEST_CASE("the gradient check finds a wrong gradient, and leaves its inputs as they were") {
  Doubles a{1, -2, 3};
  Doubles b{0.5, 4, -1};
  const GradientCheck check = check_gradients([&] { return custom_op(SquareTimes{.error = 1e-3}, a, b); }, a, b);
  CHECK_FALSE(check.passed);
  CHECK_THAT(check.message, ContainsSubstring("input 1"));
  CHECK(b.to_vector() == std::vector<double>{0.5, 4, -1});
  CHECK_FALSE(a.has_grad());
  CHECK_FALSE(check_gradients([&] { return a.detach() * a; }, a).passed);
}

TEST_CASE("a sum of losses keeps the first one's weight") {
  const auto three = mse_loss(Vector{1, 2, 3}, Vector{0, 0, 0});
  const auto two = mse_loss(Vector{1, 1}, Vector{0, 0});
  CHECK((three + 0.5 * two).weight().item() == 3);
  CHECK((two / 4 - three).weight().item() == 2);
  CHECK((sum(Vector{1}) + two).weight().item() == 2);
  CHECK(Loss<float, Device>(three + two, 7).weight().item() == 7);
  CHECK((three + 0.5 * two).item() == Approx(14.0 / 3 + 0.5));
}

TEST_CASE("a backward that fails leaves every gradient as it was") {
  const auto a = Vector{1}.set_requires_grad();
  const auto b = Vector{1}.set_requires_grad();
  const WithSideEffect failing{[](Vector& /*dy*/) { throw std::bad_alloc(); }};
  CHECK_THROWS_AS(sum(custom_op(failing, a) + b).backward(), std::bad_alloc);
  CHECK_FALSE(a.has_grad());
  CHECK_FALSE(b.has_grad());
}

TEST_CASE("writing to one gradient changes no other") {
  const auto a = Vector{1}.set_requires_grad();
  const auto b = Vector{1}.set_requires_grad();
  sum((a + b) * 4).backward();
  for (const Vector& input : {a, b}) input.grad().assign(input.grad() * 0.5);
  CHECK(a.grad().item() == 2);
  CHECK(b.grad().item() == 2);

  sum((custom_op(WithSideEffect{[](Vector& dy) { dy.assign(-dy); }}, a) + b) * 4).backward();
  CHECK(a.grad().item() == 2 - 4);
  CHECK(b.grad().item() == 2 + 4);
}

TEST_CASE("a backward inside a backward adds to the same inputs") {
  const auto a = Vector{1}.set_requires_grad();
  const WithSideEffect nested{[&](Vector& /*dy*/) {
    const GradMode recording(true);
    sum(a).backward();
  }};
  sum(custom_op(nested, a * Vector{3})).backward();
  CHECK(a.grad().item() == 1 + 3);
}

}  // namespace sampan::test
