// Sums of very many equal terms, whose rounding errors all point the same way.
#include <cmath>
#include <concepts>
#include <cstdint>
#include <sampan/sampan.hpp>
#include <vector>

#include "support/operation_check.hpp"

using namespace sampan;
using namespace sampan::test;

namespace {

/// Added one by one in float, 2^16 terms of 0.11 come out 0.06% off.
constexpr Index many_terms = Index{1} << 16;
constexpr double each_term = 0.11F;

/// The largest relative error of the elements.
double error_from(double expected, const AnyTensor auto& found) {
  double largest = 0;
  for (const double value : found.to_vector()) {
    if (const double error = std::abs(value / expected - 1); !(error <= largest)) largest = error;
    if (std::isnan(largest)) break;
  }
  return largest;
}

/// The most bytes that `work` holds at once, beyond those that were held before.
std::size_t bytes_taken_by(const auto& work) {
  release_cached_memory(Device{});
  const std::size_t before = memory_usage(Device{}).in_use;
  work();
  return memory_usage(Device{}).peak - before;
}

}  // namespace

TEST_CASE("long products keep their precision") {
  if (!std::same_as<Device, Cpu>) SKIP_TEST("on a GPU, cuBLAS and cuDNN take these sums");
  for (const Dims& sizes : {Dims{1, 1}, Dims{1, 64}, Dims{9, 3}}) {
    CAPTURE(sizes.to_string());
    const auto a = Matrix<>::full(each_term, {sizes[0], many_terms});
    CHECK(error_from(each_term * many_terms, matmul(a, Matrix<>::ones({many_terms, sizes[1]}))) < 3e-5);
    CHECK(error_from(each_term * many_terms, linear(a, Matrix<>::ones({sizes[1], many_terms}))) < 3e-5);
  }

  // The gradients of a plain, a depthwise and a pointwise convolution, of one long line and of many short ones.
  for (const Dims& filters : {Dims{2, 1, 2, 2}, Dims{2, 1, 2, 1}, Dims{2, 1, 1, 2}}) {
    for (const Index lines : {1, 4096}) {
      CAPTURE(filters.to_string(), lines);
      const auto x = Images<>::full(each_term, {1, lines, many_terms / lines + filters[2] - 1, 2});
      const auto weight = Images<>::ones(filters).set_requires_grad();
      const auto bias = Vector<>::ones({2}).set_requires_grad();
      sum(conv2d(x, weight, bias, {.groups = 2 / filters[3]})).backward();
      CHECK(error_from(each_term * many_terms, weight.grad()) < 3e-5);
      CHECK(error_from(many_terms, bias.grad()) == 0);
    }
  }
}

TEST_CASE("a convolution with a very long window keeps its precision") {
  if (!std::same_as<Device, Cpu>) SKIP_TEST("on a GPU, cuDNN takes these sums");
  const auto x = Images<>::full(each_term, {1, 2, many_terms + 2, 2});
  const auto bias = Vector<>::full(many_terms, {2});
  for (const Index groups : {1, 2}) {
    CAPTURE(groups);
    const auto weight = Images<>::full(groups, {2, 1, many_terms, 2 / groups});
    CHECK(error_from((2 * each_term + 1) * many_terms, conv2d(x, weight, bias, {.groups = groups})) < 3e-6);
  }
}

TEST_CASE("a row that is used very often gets a precise sum") {
  const auto ids = Matrix<std::int64_t>::ones({1, many_terms});
  const auto table = Matrix<>::full(each_term, {2, 3}).set_requires_grad();
  CHECK(error_from(each_term, embedding_bag(ids, table, SequencePooling::mean)) < 2e-6);

  // Long bags beside a short one and an empty one.
  const auto bags = to_ragged(Matrix<std::int64_t>::ones({4, 300}), Lengths{300, 0, 2, 129});
  CHECK_HOLDS(embedding_bag(bags, Matrix<>{{0}, {1}}, SequencePooling::sum), {4, 1}, {300, 0, 2, 129});

  const auto check_gradient = [&](const auto& result) {
    sum(result * each_term).backward();
    CHECK(error_from(each_term * many_terms, select<0>(table.grad(), 1)) < 3e-6);
    CHECK_HOLDS(select<0>(table.grad(), 0), {3}, {0, 0, 0});
    Matrix<>(table).clear_grad();
  };
  check_gradient(embedding(ids, table));
  check_gradient(embedding_bag(ids, table, SequencePooling::sum));
  check_gradient(embedding_bag(ids, copy(table), SequencePooling::sum));
  check_gradient(gather<0>(table, Matrix<std::int64_t>::ones({many_terms, 3})));

  sum(embedding(ids, table) * each_term).backward();
  detail::Leaf& leaf = *detail::value_of(table).leaf();
  leaf.settle_gradient(false);
  CHECK(elements_of(leaf.row_gradients[0].values)[0] == Approx(each_term * many_terms).epsilon(3e-6));
}

TEST_CASE("long rows keep their precision in softmax, layer norm and pooling") {
  // All but the first are 0.11 times its size after exp.
  std::vector<float> logits(4 * many_terms + 3, std::log(0.11F));
  logits[0] = 0;
  const Vector<> x(logits);
  const auto count = static_cast<double>(logits.size());
  CHECK(error_from(1 / (1 + std::exp(double{logits[1]}) * (count - 1)), select<0>(softmax(x), 0)) < 5e-6);
  CHECK(error_from(std::sqrt(count - 1), select<0>(layer_norm(x, Vector<>::ones(x.dims()), {}, 0), 0)) < 1e-4);

  const auto line = Images<>::full(each_term, {1, 1, many_terms, 1});
  CHECK(error_from(each_term, adaptive_avg_pool2d(line, {1, 2})) < 3e-6);
  if (std::same_as<Device, Cpu>) CHECK(error_from(each_term, avg_pool2d(line, {.size = {1, many_terms}})) < 3e-6);
}

TEST_CASE("reductions of bytes do not widen their tensor") {
  const auto bytes = Matrix<std::uint8_t>::full(3, {2, 4 * many_terms});
  const auto flags = bytes > 3;
  const auto size = static_cast<std::size_t>(bytes.size());
  CHECK(bytes_taken_by([&] { CHECK_FALSE(any(flags).item()); }) < size / 4);
  CHECK(bytes_taken_by([&] { CHECK_FALSE(all(flags).item()); }) < size / 4);
  CHECK(bytes_taken_by([&] { CHECK(max(bytes).item() == 3); }) < size / 4);
  CHECK(bytes_taken_by([&] { CHECK(min<0>(bytes).size() == 4 * many_terms); }) < size);
  CHECK(bytes_taken_by([&] { CHECK(sum(bytes).item() == 3 * bytes.size()); }) < size);
  CHECK(bytes_taken_by([&] { CHECK_HOLDS(argmax(bytes), {2}, {0, 0}); }) < size);
}

TEST_CASE("the gradient of bags holds no row for each token") {
  constexpr Index tokens = 4096;
  constexpr Index width = 128;
  const auto ids = Matrix<std::int64_t>::ones({2, tokens / 2});
  const auto table = Matrix<>::ones({3, width}).set_requires_grad();
  detail::Leaf& leaf = *detail::value_of(table).leaf();
  for (const bool dense : {false, true}) {
    const std::size_t taken = bytes_taken_by([&] {
      const auto bags = [&] { return sum(embedding_bag(ids, table, SequencePooling::sum)); };
      (bags() + sum(embedding(Vector<std::int64_t>{2, 0}, table) * 3) + bags() * 2).backward();
      leaf.settle_gradient(dense);
    });
    CHECK(taken < tokens * width * sizeof(float) / 2);
    const std::vector<double> sums = elements_of(dense ? leaf.gradient : leaf.row_gradients[0].values);
    CHECK(std::vector{sums[0], sums[width], sums[3 * width - 1]} == std::vector<double>{3, 3 * tokens, 3});
    leaf.clear_gradient();
  }
}
