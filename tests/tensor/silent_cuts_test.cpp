// Ways in which a gradient could be lost or wrong without a word.
#include <functional>
#include <thread>
#include <vector>

#include "support/catch.hpp"
#include "support/tensors.hpp"

namespace sampan::test {
namespace {

/// x * factor, where the factor is none of the operation's inputs.
struct TimesHeldFactor {
  Vector factor;

  Vector forward(const Vector& x) const { return x * factor; }
  Vector backward(const Vector& dy, const Vector& /*y*/, const Vector& /*x*/) const { return dy * factor; }
};

}  // namespace

TEST_CASE("a write that would drop a gradient is refused, and changes nothing") {
  const auto x = Vector{1}.set_requires_grad();
  Vector buffer{5};
  CHECK_THROWS_WITH(buffer.assign(x * 2), ContainsSubstring("source.detach()"));
  CHECK_THROWS_AS(slice<0>(buffer, 0, 1).assign(x), AutogradError);
  CHECK_THROWS_AS((Buffer<Shape<dyn>, float, Device>(x * 2)), AutogradError);
  Parameter<Shape<dyn>, float, Device> weight(buffer);
  CHECK_THROWS_AS(weight.assign(x * 2), AutogradError);
  CHECK(buffer.item() == 5);
  CHECK(weight.item() == 5);

  buffer.assign((x * 2).detach());
  CHECK(buffer.item() == 2);
  const NoGrad no_grad;
  buffer.assign(x);
  CHECK(buffer.item() == 1);
}

TEST_CASE("parameters and gradients can be updated by hand") {
  Parameter<Shape<dyn>, float, Device> weight(Vector{3});
  Parameter<Shape<dyn>, float, Device> average(Vector{0});
  Vector velocity{2};
  average.assign(weight);
  sum(weight * weight).backward();
  weight.grad().assign(weight.grad() + weight);  // 6 + 3
  velocity.assign(0.5 * velocity + weight.grad());
  weight.assign(weight - velocity);
  average.set_frozen(true);
  average.assign((average + weight) / 2);
  CHECK(weight.item() == 3 - 10);
  CHECK(average.item() == -2);
}

TEST_CASE("a penalty on a gradient that has no graph is refused") {
  auto x = Vector{3}.set_requires_grad();
  sum(x * x).backward();
  CHECK_THROWS_WITH(sum(x + square(x.grad())).backward(), ContainsSubstring(".create_graph = true"));
  CHECK_THROWS_AS(sum(x + square(grad(sum(x * x), x))).backward(), AutogradError);
  CHECK_THROWS_AS(grad(sum(x * x.grad()), x), AutogradError);
  CHECK(x.grad().item() == 6);
  sum(x * x.grad().detach()).backward();
  CHECK(x.grad().item() == 6 + 6);

  for (int step = 0; step < 2; ++step) x = x - 0.25 * grad(sum(x * x), x);
  CHECK(x.item() == 0.75F);
}

TEST_CASE("a user's operation cannot hide a tensor that needs a gradient") {
  const auto x = Vector{3}.set_requires_grad();
  const auto factor = Vector{2}.set_requires_grad();
  CHECK_THROWS_WITH(custom_op(TimesHeldFactor{factor}, x), ContainsSubstring("none of its inputs"));
  sum(custom_op(TimesHeldFactor{factor.detach()}, x)).backward();
  CHECK(x.grad().item() == 2);
}

TEST_CASE("a gradient for a temporary copy of a trained parameter is refused") {
  nn::Linear<1, 1, Device> layer;
  const optim::Optimizer opt{layer, optim::Sgd{}};
  const auto by_value = [&] {
    const auto weight = layer.weight;  // NOLINT(performance-unnecessary-copy-initialization)
    return sum(weight * 2) + sum(layer.bias);
  };
  CHECK_THROWS_WITH(by_value().backward(), ContainsSubstring("temporary copy"));
  CHECK_FALSE(layer.bias.has_grad());
  const auto captured = sum(recompute([layer](const Vector& x) { return layer(x); }, Vector{1}.set_requires_grad()));
  CHECK_THROWS_WITH(captured.backward(), ContainsSubstring("temporary copy"));

  const auto kept = layer;  // NOLINT(performance-unnecessary-copy-initialization)
  sum(kept(Vector{4})).backward();
  CHECK(kept.weight.grad().item() == 4);
}

TEST_CASE("backward notices a write to borrowed host memory") {
  Floats values{1, 2, 3, 4, 5, 6};
  const auto borrowed = Tensor<Shape<3, 2>>::borrow(values.data());
  const auto x = Tensor<Shape<3>>::ones().set_requires_grad();
  const auto loss = sum(x * select<1>(borrowed, 1));
  values[5] = 0;
  CHECK_THROWS_WITH(loss.backward(), ContainsSubstring("changed since"));
  values[5] = 6;
  loss.backward();
  CHECK(x.grad().to_vector() == Floats{2, 4, 6});
}

TEST_CASE("backward notices a write through a pointer that was taken before the forward pass") {
  using Host = Tensor<Shape<dyn>>;
  constexpr Index size = 21;  // every kind of step of the digest
  auto x = Host::ones({size});
  Parameter<Shape<dyn>> weight(x);
  for (float* const values : {x.mutable_data(), weight.mutable_data()}) {
    for (Index at = 0; at < size; ++at) {
      const auto plain = sum(x * weight * weight);
      const auto recomputed = sum(recompute([&](const Host& input) { return input * weight * weight; }, x));
      values[at] = -1;
      CHECK_THROWS_WITH(plain.backward(), ContainsSubstring("since the forward pass"));
      CHECK_THROWS_WITH(recomputed.backward(), ContainsSubstring("since the forward pass"));
    }
  }
  sum(x * weight).backward();
  CHECK(weight.grad().to_vector() == Floats(size, -1));
}

TEST_CASE("threads can run backward into one parameter", "[threads]") {
  constexpr int rounds = 500;
  const Parameter<Shape<dyn>> weight(Tensor<Shape<dyn>>::ones({64}));
  const auto add_gradients = [&] {
    for (int round = 0; round < rounds; ++round) sum(weight * 2).backward();
  };
  std::thread other(add_gradients);
  add_gradients();
  other.join();
  CHECK(weight.grad().to_vector() == Floats(64, 4 * rounds));
}

TEST_CASE("recompute notices any element of a captured tensor that has been replaced") {
  constexpr std::size_t size = 333;
  // Where x is zero, the mask changes the gradient and not the result.
  auto x = Vector::zeros({size}).set_requires_grad();
  Floats values(size, 1);
  Vector mask(values);
  const std::vector<std::function<Vector(const Vector&)>> functions{
      [&](const Vector& input) { return input * mask; }, [&](const Vector& input) { return input * (1 - mask); },
      [&](const Vector& input) { return input * Vector(values); }};
  for (const auto& function : functions) {
    for (const std::size_t at : {0, 101, 202, 332}) {
      const auto loss = sum(recompute(function, x));
      values[at] = 1 - values[at];
      mask = Vector(values);
      CHECK_THROWS_WITH(loss.backward(), ContainsSubstring("changed or replaced"));
    }
  }
  CHECK_FALSE(x.has_grad());

  const auto loss = sum(recompute(functions[0], x));
  mask = Vector(values);
  loss.backward();
  CHECK(x.grad().to_vector() == values);
}

TEST_CASE("recompute notices another view, activation or number in the place of a captured one") {
  const auto x = Vector{0, 0}.set_requires_grad();
  const Matrix rows{{1, 2}, {1, 3}};
  Vector captured;
  float factor = 1;
  const auto loss = [&] { return sum(recompute([&](const Vector& input) { return input * captured * factor; }, x)); };
  for (const Matrix& source : {rows, rows.detach().set_requires_grad()}) {
    captured = select<0>(source, 0);
    const auto first = loss();
    captured = select<0>(source, 1);
    CHECK_THROWS_WITH(first.backward(), ContainsSubstring("changed or replaced"));
  }
  const auto last = loss();
  factor = 2;
  CHECK_THROWS_AS(last.backward(), AutogradError);
}

TEST_CASE("the gradients of slices add up in one array") {
  const auto x = Matrix::zeros({2, 3}).set_requires_grad();
  const auto y = Matrix::zeros({2, 3}).set_requires_grad();
  // The sum hands one gradient to both, and the slices must not add to y's.
  (sum(select<1>(x, 1) * 2) + sum(slice<1>(x, 0, 3, 2) * 10) + sum(select<0>(x, 1) * 100) + sum((x + y) * 3))
      .backward();
  CHECK(x.grad().to_vector() == Floats{13, 5, 13, 113, 105, 113});
  CHECK(y.grad().to_vector() == Floats(6, 3));
}

}  // namespace sampan::test
