// Values at the edges of their type's range, and arguments outside their own.
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <sampan/sampan.hpp>
#include <vector>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

constexpr float missing_value = std::numeric_limits<float>::quiet_NaN();
constexpr float endless_value = std::numeric_limits<float>::infinity();

bool is_about(const AnyTensor auto& found, const std::vector<double>& expected, double margin = 1e-5) {
  const auto values = found.to_vector();
  bool same = values.size() == expected.size();
  for (std::size_t i = 0; same && i < values.size(); ++i) same = std::abs(values[i] - expected[i]) <= margin;
  return same;
}

}  // namespace

TEST_CASE("the norms of a large constant are zero") {
  for (const float value : {12345.67F, -7.7e9F, 3e38F}) {
    CAPTURE(value);
    const auto x = Cube<>::full(value, {1, 49, 6});
    const std::vector<double> zeros(49 * 6, 0);
    CHECK(is_about(group_norm(x, 2, Vector<>::ones({6})), zeros, 0));
    CHECK(is_about(layer_norm(x, Vector<>::ones({6})), zeros, 0));
  }
}

TEST_CASE("the norms of values whose squares overflow are never silently zero") {
  const auto x = Matrix<>{{3e25F, -3e25F}, {1, -1}}.set_requires_grad();
  const auto ones = Vector<>::ones({2});
  const auto check = [](const auto& y, double size) {
    if (std::same_as<Device, Cpu>) {
      CHECK(is_about(y, {size, -size, size, -size}));
    } else {
      CHECK(std::isnan(y.to_vector()[0]));
    }
  };
  check(layer_norm(x, ones), 1);
  check(group_norm(x, 1, ones), 1);
  check(rms_norm(x, ones), 1);
  check(normalize(x), std::sqrt(0.5));
  nn::BatchNorm<2, Device> norm;
  check(transpose<0, 1>(norm(transpose<0, 1>(x.detach()))), 1);
  if (!std::same_as<Device, Cpu>) return;

  sum(rms_norm(x, ones)).backward();
  CHECK(is_about(select<0>(x.grad(), 0) * 3e25, {1, 1}));
}

TEMPLATE_TEST_CASE("uniform draws in 16 bits stay below their limit", "", bfloat16, float16) {
  manual_seed(5);
  auto x = Vector<TestType>::rand({20000});
  CHECK(max(cast<float>(x)).item() < 1);
  CHECK(max(cast<float>(x)).item() > 0.99);
  CHECK(mean(cast<float>(x)).item() == Approx(0.5).margin(0.01));
  nn::init::uniform(x, -2, -1);
  CHECK(max(cast<float>(x)).item() < -1);
  CHECK(min(cast<float>(x)).item() == -2);
}

TEST_CASE("a masked target that is not finite adds nothing to the gradient") {
  const auto gradient = [](const auto& losses_of, float hidden) {
    const auto x = Vector<>{0.25, 0.5}.set_requires_grad();
    mean_loss(losses_of(x, Vector<>{hidden, 1}), Vector<>{0, 1}).backward();
    return x.grad();
  };
  using V = Vector<>;
  for (const float hidden : {missing_value, endless_value}) {
    CHECK_HOLDS(gradient([](const V& x, const V& t) { return unreduced::mse_loss(x, t); }, hidden), {2}, {0, -1});
    CHECK_HOLDS(gradient([](const V& x, const V& t) { return square(x - t); }, hidden), {2}, {0, -1});
    CHECK_HOLDS(gradient([](const V& x, const V& t) { return (x - t) * (x - t); }, hidden), {2}, {0, -1});
    CHECK_HOLDS(gradient([](const V& x, const V& t) { return abs(x - t); }, hidden), {2}, {0, -1});
  }
  CHECK_HOLDS(gradient([](const V& x, const V& t) { return unreduced::smooth_l1_loss(x, t); }, missing_value), {2},
              {0, -0.5});
  CHECK_HOLDS(gradient([](const V& x, const V& t) { return unreduced::binary_cross_entropy(x, t); }, missing_value),
              {2}, {0, -2});

  // One that is not masked still shows.
  const auto x = V{1}.set_requires_grad();
  mse_loss(x, V{missing_value}).backward();
  CHECK(std::isnan(x.grad().to_vector()[0]));
}

TEST_CASE("data outside its known range is refused") {
  // A GPU reports it at the next read.
  static const Vector<> p{0.25, 0.5};
  CHECK_REFUSED(ValueError, "binary_cross_entropy: found the target 255 at element 1, but it must be from 0 to 1",
                binary_cross_entropy(p, Vector<>{0, 255}).item());
  CHECK_REFUSED(ValueError, "with_logits: found the target -1 at element 0",
                binary_cross_entropy_with_logits(p, Vector<>{-1, 1}).item());
  CHECK_REFUSED(ValueError, "found the probability 2 at element 1", binary_cross_entropy(p * 4, p).item());
  CHECK_REFUSED(ValueError, "mean_loss: found the weight -1 at element 1, but it must be at least 0",
                mean_loss(p, Vector<>{2, -1}).item());
  CHECK_REFUSED(ValueError, "cross_entropy: found the class weight -3 at element 0",
                cross_entropy(Matrix<>::ones({1, 2}), Vector<std::int64_t>{1}, {}, Vector<>{-3, 1}).item());
  CHECK(binary_cross_entropy(Vector<>{0, 1}, Vector<>{0, 1}).item() == 0);
  CHECK_REFUSED(ValueError, "pass where(mask, target, 0)", binary_cross_entropy(p, Vector<>{0, 1.001F}).item());
  // Rounding alone, as in a resized mask, is no reason to refuse.
  CHECK(binary_cross_entropy_with_logits(p * 0, Vector<>{-1e-7F, 1.0000002F}).item() == Approx(std::log(2)));
}

TEST_CASE("options outside their range are refused") {
  static const Vector<> x{1, 2};
  CHECK_REFUSED(ValueError, "leaky_relu: the slope must be finite", leaky_relu(x, missing_value));
  CHECK_REFUSED(ValueError, "elu: alpha must be finite", elu(x, endless_value));
  CHECK_REFUSED(ValueError, "rms_norm: epsilon must be finite", rms_norm(x, x, endless_value));
  CHECK_REFUSED(ValueError, "RmsNorm: epsilon cannot be negative", nn::RmsNorm<2, Device>({.epsilon = -1}));
  CHECK_REFUSED(ValueError, "GroupNorm: epsilon cannot be negative", nn::GroupNorm<1, 2, Device>({.epsilon = -1}));
  CHECK_REFUSED(ValueError, "pad: the value 0.5 does not fit int64",
                pad<0>(Vector<std::int64_t>{1}, 1, 0, {.value = 0.5}));
  CHECK_REFUSED(ValueError, "to_padded: the value -1 does not fit uint8",
                to_padded(to_ragged(Matrix<std::uint8_t>::ones({1, 1})), {.value = -1}));
}

TEST_CASE("a bag's pooling must be stated") {
  CHECK_REFUSED(ValueError, "SequencePooling::mean for PyTorch's", nn::EmbeddingBag<3, 2, Device>{});
  CHECK_REFUSED(ValueError, "EmbeddingBag: state the pooling", nn::EmbeddingBag<dyn, dyn, Device>(3, 2));
  CHECK_REFUSED(ValueError, "embedding_bag: state the pooling",
                embedding_bag(Matrix<std::int64_t>::ones({1, 1}), Matrix<>::ones({2, 2})));
}

TEST_CASE("weights of a loss that fit both the samples and the last axis are refused") {
  static const Matrix<> values{{1, 2}, {3, 4}};
  static const Vector<> first{1, 0};
  CHECK_REFUSED(ShapeError, "unsqueeze<1>(weights) for the rows", mean_loss(values, first));
  CHECK_HOLDS(mean_loss(values, unsqueeze<1>(first)), {}, {1.5});
  CHECK_HOLDS(mean_loss(values, unsqueeze<0>(first)), {}, {2});
  CHECK_HOLDS(mean_loss(values, Tensor<Shape<2>, float, Device>{1, 0}), {}, {2});
}

TEST_CASE("an attention mask with two axes is refused where it has two meanings") {
  manual_seed(3);
  static const nn::MultiheadAttention<4, 2, Device> layer;
  static const auto x = Cube<>::randn({2, 2, 4});
  static const auto mask = Matrix<>{{1, 0}, {1, 1}} > 0;
  CHECK_REFUSED(ShapeError, "could be [batch, keys] or [queries, keys]. Pass unsqueeze<1>(mask)", layer(x, mask));
  CHECK_REFUSED(ShapeError, "is not [batch, keys]. Pass", layer(slice<0>(x, 0, 1), mask));

  const auto same = [](const auto& a, const auto& b) { return max(abs(a - b)).item() < 1e-6; };
  // By position, the mask is the causal one.
  nn::MultiheadAttention<4, 2, Device> causal({.causal = true});
  causal.in_proj_weight.assign(layer.in_proj_weight.detach());
  causal.out_proj.weight.assign(layer.out_proj.weight.detach());
  CHECK(same(layer(x, unsqueeze<0>(mask)), causal(x)));

  // By sample, the first sequence has one key, and the second both.
  const auto first = slice<0>(x, 0, 1);
  const auto expected = concat<0>(layer.attend(first, slice<1>(first, 0, 1)), layer(slice<0>(x, 1, 2)));
  CHECK(same(layer(x, unsqueeze<1>(mask)), expected));
  const auto items = item_mask(RaggedIds<Device>{{7}, {7, 7}});
  CHECK(same(layer(x, items), expected));
  CHECK(same(recompute(layer, x, items), expected));
  const auto heads = unsqueeze<1>(x);
  CHECK(same(attention(heads, heads, heads, items), attention(heads, heads, heads, unsqueeze<1>(unsqueeze<1>(mask)))));
}
