#include "reference/cross_entropy.hpp"
#include <cstdint>
#include <sampan/engine/cuda.hpp>
#include <string>
#include <vector>

#include "support/gpu_check.hpp"

namespace sampan::detail {
namespace {

constexpr std::int64_t ignored_on_gpu = -100;

/// `class_weights` can be empty. If there is a `fault`, the GPU gets `bad_label` for the first row, which is ignored.
template <class T>
void check_gpu_cross_entropy(Index classes, const std::vector<T>& logits, std::vector<std::int64_t> labels,
                             const std::vector<float>& class_weights, double smoothing, const std::string& fault = {},
                             std::int64_t bad_label = 0) {
  const auto rows = static_cast<Index>(labels.size());
  CAPTURE(rows, classes, smoothing, class_weights.size());
  const std::vector<float> dlosses = test::Seeded(340).values<float>(rows);
  std::vector<float> losses = test::unwritten<float>(rows);
  std::vector<float> weights = losses;
  std::vector<T> dlogits = test::unwritten<T>(rows * classes);
  const test::OnGpu gpu_losses(losses);
  const test::OnGpu gpu_weights(weights);
  const test::OnGpu gpu_dlogits(dlogits);

  const float* const weights_or_null = class_weights.empty() ? nullptr : class_weights.data();
  CrossEntropyInputs<T> in{rows, classes, ignored_on_gpu, smoothing, logits.data(), labels.data(), weights_or_null};
  launch(Reference{}, CrossEntropyForward<T>{in, losses.data(), weights.data()});
  launch(Reference{}, CrossEntropyBackward<T>{in, dlosses.data(), dlogits.data()});

  if (!fault.empty()) labels.front() = bad_label;
  const test::OnGpu gpu_logits(logits);
  const test::OnGpu gpu_labels(labels);
  const test::OnGpu gpu_class_weights(class_weights);
  const test::OnGpu gpu_dlosses(dlosses);
  in.logits = gpu_logits.data();
  in.labels = gpu_labels.data();
  in.class_weights = gpu_class_weights.data_or_null();
  launch(Cuda{}, CrossEntropyForward<T>{in, gpu_losses.data(), gpu_weights.data()});
  if (!fault.empty()) CHECK_THROWS_WITH(gpu::synchronize(), ContainsSubstring(fault));
  CHECK_CLOSE(gpu_losses.read(), losses);
  CHECK_CLOSE(gpu_weights.read(), weights, 0);
  launch(Cuda{}, CrossEntropyBackward<T>{in, gpu_dlosses.data(), gpu_dlogits.data()});
  if (!fault.empty()) CHECK_THROWS_WITH(gpu::synchronize(), ContainsSubstring(fault));
  CHECK_CLOSE(gpu_dlogits.read(), dlogits);
}

}  // namespace

TEST_CASE("cross-entropy on the GPU agrees with the reference") {
  test::Seeded seeded(341);
  for (const Index rows : {0, 1, 7}) {
    for (const Index classes : {1, 10, 33, 1100}) {
      for (const double smoothing : {0.0, 0.2, 1.0}) {
        for (const Index weight_count : {Index{0}, classes}) {
          std::vector<std::int64_t> labels = seeded.integers<std::int64_t>(rows, 0, classes - 1);
          if (rows > 1) labels[1] = ignored_on_gpu;
          const std::vector<float> weights = seeded.values<float>(weight_count, 0.1, 2);
          check_gpu_cross_entropy(classes, seeded.values<float>(rows * classes, -8, 8), labels, weights, smoothing);
          check_gpu_cross_entropy(classes, seeded.values<bfloat16>(rows * classes, -8, 8), labels, weights, smoothing);
        }
      }
    }
  }
}

TEST_CASE("cross-entropy on the GPU passes over masked classes, and over the logits of an ignored row") {
  const auto nan = static_cast<float>(test::not_a_number);
  const std::vector<float> logits{lowest<float>, 1, 2, nan, highest<float>, 0, 3, lowest<float>, 1};
  for (const double smoothing : {0.0, 0.1}) check_gpu_cross_entropy(3, logits, {2, ignored_on_gpu, 1}, {}, smoothing);
  check_gpu_cross_entropy<float>(0, {}, {ignored_on_gpu}, {}, 0.1);
}

TEST_CASE("a bad label on the GPU is reported in both directions, and its row counts for nothing") {
  for (const std::int64_t bad : {Index{-1}, Index{3}, lowest<Index>, highest<Index>}) {
    check_gpu_cross_entropy<float>(3, {1, 2, 3, 4, 6, 5}, {ignored_on_gpu, 1}, {1, 2, 3}, 0.1,
                                   text("cross_entropy: found the label ", bad, " at element 0"), bad);
  }
  check_gpu_cross_entropy<float>(0, {}, {ignored_on_gpu}, {}, 0, "found the label 0", 0);
}

}  // namespace sampan::detail
