#include <concepts>
#include <cstdint>
#include <limits>
#include <sampan/nn/cross_entropy.hpp>
#include <sampan/nn/losses.hpp>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

template <class In, class T>
auto mean_and_weight(const In& in, const Loss<T, Device>& loss) {
  static_assert(std::same_as<T, typename In::Weight>, "a loss is at least a float");
  in.also(loss.weight());
  return loss;
}

template <class In>
CrossEntropyOptions label_options(const In& in) {
  return {in.real("label_smoothing"), in.whole("ignore_index")};
}

}  // namespace

TEST_CASE("regression losses agree with PyTorch") {
  CHECK_OPERATION_16("mse_loss", mean_and_weight(in, mse_loss(in.matrix(0), in.matrix(1))));
  CHECK_OPERATION("unreduced mse_loss", unreduced::mse_loss(in.matrix(0), in.matrix(1)));
  CHECK_OPERATION("smooth_l1_loss", mean_and_weight(in, smooth_l1_loss(in.matrix(0), in.matrix(1), {in.real("beta")})));
  CHECK_OPERATION("unreduced smooth_l1_loss", unreduced::smooth_l1_loss(in.matrix(0), in.matrix(1), {in.real("beta")}));
}

TEST_CASE("binary cross-entropy agrees with PyTorch") {
  CHECK_OPERATION("binary_cross_entropy", mean_and_weight(in, binary_cross_entropy(in.matrix(0), in.matrix(1))));
  CHECK_OPERATION("unreduced binary_cross_entropy", unreduced::binary_cross_entropy(in.matrix(0), in.matrix(1)));
  CHECK_OPERATION(
      "binary_cross_entropy_with_logits",
      mean_and_weight(in, binary_cross_entropy_with_logits(in.matrix(0), in.matrix(1), {in.real("positive_weight")})));
  CHECK_OPERATION(
      "unreduced binary_cross_entropy_with_logits",
      unreduced::binary_cross_entropy_with_logits(in.matrix(0), in.matrix(1), {in.real("positive_weight")}));
}

TEST_CASE("mean_loss agrees with PyTorch") {
  CHECK_OPERATION("mean_loss", mean_and_weight(in, mean_loss(in.matrix(0))));
  CHECK_OPERATION("weighted mean_loss", mean_and_weight(in, mean_loss(in.matrix(0), in.weight_matrix(1))));
  CHECK_OPERATION("masked mean_loss", mean_and_weight(in, mean_loss(in.matrix(0), in.integer_matrix(1) != 0)));
}

TEST_CASE("cross-entropy agrees with PyTorch") {
  CHECK_OPERATION_16("cross_entropy", mean_and_weight(in, cross_entropy(in.matrix(0), in.integer_vector(1))));
  CHECK_OPERATION_16(
      "cross_entropy with options",
      mean_and_weight(in, cross_entropy(in.cube(0), in.integer_matrix(1), label_options(in), in.weight_vector(2))));
  CHECK_OPERATION("unreduced cross_entropy",
                  unreduced::cross_entropy(in.cube(0), in.integer_matrix(1), label_options(in), in.weight_vector(2)));
}

// PyTorch gives NaN here, which would spoil a merged gradient.
TEST_CASE("a loss of weight zero is zero and adds no gradient") {
  Matrix<> x{{1, 2}, {3, 4}};
  x.set_requires_grad();
  const auto none = Matrix<>::zeros({0, 2}).set_requires_grad();
  for (const auto& loss : {cross_entropy(x, Vector<std::int64_t>{-100, -100}), mean_loss(x, Matrix<>::zeros({2, 1})),
                           cross_entropy(none, Vector<std::int64_t>::zeros({0})), mse_loss(none, none)}) {
    CHECK_HOLDS(loss, {}, {0});
    CHECK_HOLDS(loss.weight(), {}, {0});
    loss.backward();
    CHECK_HOLDS(x.grad(), {2, 2}, {0, 0, 0, 0});
  }
}

TEST_CASE("mean_loss leaves out a NaN of weight zero and does not differentiate the weights") {
  Matrix<> values{{std::numeric_limits<float>::quiet_NaN(), 2, 6}};
  Matrix<> weights{{0, 3, 1}};
  const auto loss = mean_loss(values.set_requires_grad(), weights.set_requires_grad());
  loss.backward();
  CHECK_HOLDS(loss, {}, {3});
  CHECK_HOLDS(values.grad(), {1, 3}, {0, 0.75, 0.25});
  CHECK_FALSE(weights.has_grad());
}

TEST_CASE("losses refuse bad targets and options") {
  using Labels = Vector<std::int64_t>;
  static const auto x = Matrix<>::ones({2, 3});
  CHECK_REFUSED(ShapeError, "mse_loss: the predictions are [2, 3] but the targets are [2, 1]",
                mse_loss(x, Matrix<>::ones({2, 1})));
  CHECK_REFUSED(ValueError, "smooth_l1_loss: beta cannot be negative", smooth_l1_loss(x, x, {.beta = -1}));
  CHECK_REFUSED(ValueError, "positive_weight cannot be negative",
                binary_cross_entropy_with_logits(x, x, {.positive_weight = -1}));
  CHECK_REFUSED(ShapeError, "mean_loss: the weights [2, 3] do not fit into [2, 1]",
                mean_loss(Matrix<>::ones({2, 1}), x));
  CHECK_REFUSED(ShapeError, "mean_loss: the weights [2, 2] do not fit into [2, 3]",
                mean_loss(x, Matrix<>::ones({2, 2})));
  CHECK_REFUSED(ShapeError, "the logits are [2, 3] but the labels are [3]", cross_entropy(x, Labels{0, 1, 2}));
  CHECK_REFUSED(ShapeError, "the class weights must be [3], but it is [2]",
                cross_entropy(x, Labels{0, 1}, {}, Vector<>::ones({2})));
  CHECK_REFUSED(ValueError, "label_smoothing must be from 0 to 1",
                cross_entropy(x, Labels{0, 1}, {.label_smoothing = 2}));
  // A GPU reports bad data at the next read.
  constexpr bool on_cpu = std::same_as<Device, Cpu>;
  CHECK_REFUSED(ValueError, on_cpu ? "label 3 in row 1" : "label 3 at element 1",
                cross_entropy(x, Labels{0, 3}).item());
  CHECK_REFUSED(ValueError, on_cpu ? "label -1 in row 0" : "label -1 at element 0",
                cross_entropy(x, Labels{-1, 0}).item());
}
