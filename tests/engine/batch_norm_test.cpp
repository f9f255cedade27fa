#include "reference/batch_norm.hpp"
#include <cmath>
#include <cstdint>
#include <sampan/engine/cpu/batch_norm.hpp>
#include <utility>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

using test::unwritten;

template <class T>
struct BatchNormCase {
  using C = Compute<T>;

  Index rows;
  Index channels;
  bool training = true;
  Clamp clamp{};
  test::Seeded seeded{static_cast<std::uint64_t>(rows * 1000 + channels)};
  std::vector<T> x = seeded.values<T>(rows * channels, -2, 3);
  std::vector<T> dy = seeded.values<T>(rows * channels);
  std::vector<C> weight = seeded.values<C>(channels, -2, 2);
  std::vector<C> bias = seeded.values<C>(channels);
  std::vector<C> running_mean = seeded.values<C>(channels);
  std::vector<C> running_variance = seeded.values<C>(channels, 0.5, 2);
  std::int64_t batches = 7;
  std::vector<C> mean = unwritten<C>(channels);
  std::vector<C> inverse_std = unwritten<C>(channels);
  std::vector<T> y = unwritten<T>(rows * channels);
  std::vector<T> dx = unwritten<T>(rows * channels);
  std::vector<C> dweight = unwritten<C>(channels);
  std::vector<C> dbias = unwritten<C>(channels);

  BatchNormForward<T> forward() {
    return {rows,
            channels,
            training,
            0.25,
            1e-2,
            x.data(),
            weight.data(),
            bias.data(),
            running_mean.data(),
            running_variance.data(),
            &batches,
            clamp,
            mean.data(),
            inverse_std.data(),
            y.data()};
  }
  BatchNormBackward<T> backward() {
    return {rows,        channels,           training, x.data(),  dy.data(),      weight.data(), bias.data(),
            mean.data(), inverse_std.data(), clamp,    dx.data(), dweight.data(), dbias.data()};
  }
  template <class Device>
  BatchNormCase solved(Device device) const {
    BatchNormCase copy = *this;
    launch(device, copy.forward());
    launch(device, copy.backward());
    return copy;
  }
};

template <class T>
void check_batch_norm(const BatchNormCase<T>& problem, std::initializer_list<int> threads = {1}) {
  CAPTURE(problem.rows, problem.channels, problem.training, problem.clamp.low, problem.clamp.high);
  const BatchNormCase<T> expected = problem.solved(Reference{});
  const double slack = 1 + std::sqrt(static_cast<double>(problem.rows));
  test::for_each_configuration(threads, [&] {
    const BatchNormCase<T> actual = problem.solved(Cpu{});
    CHECK_CLOSE(actual.mean, expected.mean);
    CHECK_CLOSE(actual.inverse_std, expected.inverse_std);
    CHECK_CLOSE(actual.running_mean, expected.running_mean);
    CHECK_CLOSE(actual.running_variance, expected.running_variance);
    CHECK(actual.batches == expected.batches);
    CHECK_CLOSE(actual.y, expected.y);
    CHECK_CLOSE(actual.dx, expected.dx);
    CHECK_CLOSE(actual.dweight, expected.dweight, slack);
    CHECK_CLOSE(actual.dbias, expected.dbias, slack);
    CHECK_CLOSE(problem.solved(Cpu{}).dx, actual.dx, 0);
  });
}

TEMPLATE_TEST_CASE("batch norm agrees with its reference", "", float, double, bfloat16, float16) {
  for (const auto& [rows, channels] : {std::pair{0, 3}, {4, 0}, {1, 5}, {2, 1}, {9, 16}, {23, 37}, {531, 3}}) {
    for (const bool training : {true, false}) {
      for (const Clamp clamp : {Clamp{}, Clamp{.low = 0}, Clamp{.low = 0, .high = 1.5}}) {
        check_batch_norm(BatchNormCase<TestType>{rows, channels, training, clamp});
      }
    }
  }
}

TEST_CASE("batch norm agrees with its reference on several threads", "[threads]") {
  check_batch_norm(BatchNormCase<float>{1511, 35, true, {.low = 0}}, {1, 2, 3});
  check_batch_norm(BatchNormCase<bfloat16>{2111, 35, true, {.low = 0}}, {1, 2});  // widened in several blocks
}

TEST_CASE("batch norm keeps its running statistics when a batch is not finite") {
  for (const double bad : {test::not_a_number, test::infinity, 1e30}) {
    CAPTURE(bad);
    BatchNormCase<float> problem{20, 19};
    problem.x[5 * 19 + 18] = static_cast<float>(bad);
    test::for_each_instruction_set([&] {
      const BatchNormCase<float> actual = problem.solved(Cpu{});
      CHECK(actual.running_mean == problem.running_mean);
      CHECK(actual.running_variance == problem.running_variance);
      CHECK(actual.batches == problem.batches);
      CHECK(std::isfinite(actual.y[0]));
    });
  }
}

TEST_CASE("batch norm outside training keeps an infinity to its own element") {
  BatchNormCase<float> problem{5, 3, false};
  problem.x[4] = highest<float>;
  check_batch_norm(problem);
}

TEST_CASE("batch norm's backward can work in place, or without dx") {
  test::for_each_instruction_set([] {
    const auto expected = BatchNormCase<float>{41, 21, true, {.low = 0}}.solved(Cpu{});
    for (const bool in_place : {true, false}) {
      BatchNormCase<float> actual = expected;
      actual.dweight = actual.dbias = unwritten<float>(actual.channels);
      BatchNormBackward<float> backward = actual.backward();
      backward.dx = in_place ? actual.dy.data() : nullptr;
      launch(Cpu{}, backward);
      CHECK_CLOSE(actual.dy, in_place ? expected.dx : expected.dy, 0);
      CHECK_CLOSE(actual.dweight, expected.dweight, 0);
      CHECK_CLOSE(actual.dbias, expected.dbias, 0);
    }
  });
}

TEST_CASE("moments taken in strided bands are accurate when the mean is large") {
  constexpr Index stride = 24;
  BatchNormCase<float> problem{700, 19};
  problem.x = problem.seeded.values<float>(700 * 19, 9999, 10001);
  std::vector<float> spaced = unwritten<float>(699 * stride + 19);
  for (Index at = 0; at < 700 * 19; ++at) spaced[at / 19 * stride + at % 19] = problem.x[at];
  const BatchNormCase<float> expected = problem.solved(Reference{});

  test::for_each_instruction_set([&] {
    cpu::Moments<float> moments(19);
    cpu::Moments<float> others(19);
    moments.merge(others);
    moments.add(spaced.data(), 1, stride);
    moments.add(spaced.data() + stride, 0, stride);
    moments.add(spaced.data() + stride, 99, stride);
    others.add(spaced.data() + 100 * stride, 600, stride);
    moments.merge(others);
    CHECK(moments.rows() == 700);

    BatchNormCase<float> actual = problem;
    cpu::normalize(actual.forward(), &moments);
    CHECK_CLOSE(actual.mean, expected.mean, 0.02);
    CHECK_CLOSE(actual.inverse_std, expected.inverse_std);
    CHECK_CLOSE(actual.running_variance, expected.running_variance);
    CHECK_CLOSE(actual.y, expected.y, 300);  // floats near the mean are 1e-3 apart
  });
}

}  // namespace
}  // namespace sampan::detail
