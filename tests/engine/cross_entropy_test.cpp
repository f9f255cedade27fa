#include "reference/cross_entropy.hpp"
#include <cstdint>
#include <sampan/engine/cpu/cross_entropy.hpp>
#include <utility>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

template <class T>
struct EntropyCase {
  using C = Compute<T>;

  Index rows;
  Index classes;
  double smoothing = 0;
  bool weighted = false;
  std::int64_t ignore_index = -1;
  test::Seeded seeded{static_cast<std::uint64_t>(rows * 1000 + classes)};
  std::vector<T> logits = seeded.values<T>(rows * classes, -8, 4);
  std::vector<std::int64_t> labels = seeded.integers<std::int64_t>(rows, -1, classes - 1);
  std::vector<C> class_weights = seeded.values<C>(classes, 0, 2);
  std::vector<C> dlosses = seeded.values<C>(rows);
  std::vector<C> losses = test::unwritten<C>(rows);
  std::vector<C> weights = test::unwritten<C>(rows);
  std::vector<T> dlogits = test::unwritten<T>(rows * classes);

  CrossEntropyInputs<T> inputs() const {
    return {rows,
            classes,
            ignore_index,
            smoothing,
            logits.data(),
            labels.data(),
            weighted ? class_weights.data() : nullptr};
  }
  CrossEntropyForward<T> forward() { return {inputs(), losses.data(), weights.data()}; }
  CrossEntropyBackward<T> backward() { return {inputs(), dlosses.data(), dlogits.data()}; }
  template <class Device>
  EntropyCase solved(Device device) const {
    EntropyCase copy = *this;
    launch(device, copy.forward());
    launch(device, copy.backward());
    return copy;
  }
};

template <class T>
void check_entropy(const EntropyCase<T>& problem, std::initializer_list<int> threads = {1}) {
  CAPTURE(problem.rows, problem.classes, problem.smoothing, problem.weighted);
  const EntropyCase<T> expected = problem.solved(Reference{});
  test::for_each_configuration(threads, [&] {
    const EntropyCase<T> actual = problem.solved(Cpu{});
    CHECK_CLOSE(actual.losses, expected.losses);
    CHECK_CLOSE(actual.weights, expected.weights, 0);
    CHECK_CLOSE(actual.dlogits, expected.dlogits);
  });
}

TEMPLATE_TEST_CASE("cross-entropy agrees with its reference", "", float, double, bfloat16, float16) {
  for (const auto& [rows, classes] : {std::pair{0, 3}, {2, 0}, {4, 1}, {19, 10}, {5, 16}, {7, 37}, {2, 301}}) {
    for (const double smoothing : {0.0, 0.1, 1.0}) {
      for (const bool weighted : {false, true})
        check_entropy(EntropyCase<TestType>{rows, classes, smoothing, weighted});
    }
  }
}

TEST_CASE("cross-entropy agrees with its reference on several threads", "[threads]") {
  check_entropy(EntropyCase<float>{301, 37, 0.1, true}, {1, 2, 3});
}

TEST_CASE("cross-entropy handles masked classes, huge logits and ignored rows of NaN") {
  EntropyCase<float> problem{4, 3};
  const auto nan = static_cast<float>(test::not_a_number);
  problem.logits = {0, lowest<float>, 0, 0, lowest<float>, 0, 1e30F, 1e30F, 0, nan, nan, nan};
  problem.labels = {0, 1, 0, 2};
  problem.ignore_index = 2;
  problem.dlosses = {1, 1, 1, nan};
  test::for_each_instruction_set([&] {
    const EntropyCase<float> actual = problem.solved(Cpu{});
    CHECK_CLOSE(actual.losses, {0.69314718F, highest<float>, 0.69314718F, 0});
    CHECK_CLOSE(actual.weights, {1, 1, 1, 0});
    CHECK_CLOSE(actual.dlogits, {-0.5F, 0, 0.5F, 0.5F, -1, 0.5F, -0.5F, 0.5F, 0, 0, 0, 0});
  });
}

TEST_CASE("cross-entropy refuses a label outside the classes before it writes") {
  for (const std::int64_t label : {10, -2}) {
    EntropyCase<float> problem{6, 10};
    problem.labels[5] = label;
    const std::string message =
        text("cross_entropy: found the label ", label, " in row 5, but labels must be in [0, 10)");
    CHECK_THROWS_AS(launch(Cpu{}, problem.forward()), ValueError);
    CHECK_THROWS_WITH(launch(Cpu{}, problem.forward()), ContainsSubstring(message));
    CHECK_THROWS_WITH(launch(Cpu{}, problem.backward()), ContainsSubstring(message));
    CHECK_CLOSE(problem.losses, test::unwritten<float>(6));
    CHECK_CLOSE(problem.dlogits, test::unwritten<float>(60));
  }
}

}  // namespace
}  // namespace sampan::detail
