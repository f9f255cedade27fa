#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sampan/cuda.hpp>
#include <vector>

#include "support/gpu_convolution.hpp"
#include "support/gpu_settings.hpp"

namespace sampan::detail {
namespace {

TEMPLATE_TEST_CASE("GPU convolutions agree with the reference on random geometries", "", float, double, bfloat16,
                   float16) {
  test::Seeded seeded(1);
  for (std::uint64_t trial = 0; trial < (std::same_as<TestType, float> ? 48U : 24U); ++trial) {
    test::ConvTrial<TestType>{test::any_conv_geometry(seeded), trial}.check();
  }
}

TEMPLATE_TEST_CASE("the GPU's depthwise 3x3 kernels agree with the reference", "", float, bfloat16, float16) {
  test::Seeded seeded(3);
  for (std::uint64_t trial = 0; trial < 24; ++trial) {
    const Index stride = seeded.integer(1, 2);
    const auto axis = [&] {
      const Index padding = seeded.integer(0, 2);
      return SlidingAxis{std::max<Index>(3 - 2 * padding, 1) + seeded.integer(0, 10), 3, stride, padding};
    };
    const Index channels = 4 * seeded.integer(1, 3);
    test::ConvTrial<TestType>{{seeded.integer(1, 2), axis(), axis(), channels, channels, channels}, trial}.check();
  }
  // So many bands that teams join them.
  if (std::same_as<TestType, float>) test::ConvTrial<float>{{3, {30, 3, 1, 1}, {31, 3, 1, 1}, 4, 4, 4}}.check();
}

TEST_CASE("a pixel that no depthwise window reads does not reach the weight's gradient") {
  test::ConvTrial<float> trial{{1, {6, 3, 2, 0}, {6, 3, 2, 0}, 4, 4, 4}};
  trial.x.back() = highest<float>;
  trial.check();
}

TEST_CASE("the GPU's own convolutions take a batch in pieces") {
  const test::RestoreGpuSettings restore;
  restore.limit_elements(4 * 65 * 65);
  test::ConvTrial<float>{{3, {40, 3, 1, 1}, {41, 3, 1, 1}, 4, 4, 4}}.check();
  test::ConvTrial<float>{{2, {65, 3, 1, 1}, {65, 3, 1, 1}, 1, 3}}.check();
}

TEMPLATE_TEST_CASE("a first convolution on the GPU, which goes through patches, agrees with the reference", "", float,
                   bfloat16, float16) {
  for (const ConvGeometry& geometry :
       {ConvGeometry{2, {47, 3, 1, 1}, {45, 3, 1, 1}, 1, 8}, ConvGeometry{3, {75, 3, 2, 1}, {74, 3, 2, 0}, 3, 5},
        ConvGeometry{1, {66, 5, 1, 2}, {64, 2, 1, 1}, 2, 1}}) {
    REQUIRE(geometry.output_pixels() >= 4096);
    test::ConvTrial<TestType> trial{geometry, 3};
    // Few enough terms that a weight's gradient is exact in 16 bits too.
    for (std::size_t at = 0; at < trial.dy.size(); ++at) {
      if (at % 37 != 0 && at + 9 < trial.dy.size()) trial.dy[at] = convert<TestType>(0);
    }
    trial.check();
  }
}

TEMPLATE_TEST_CASE("ordinary convolutions do not fall back from cuDNN", "", float, float16) {
  const test::RestoreGpuSettings restore;
  // A first layer, then dense, pointwise and depthwise ones.
  for (const ConvGeometry& geometry :
       {ConvGeometry{2, {8, 3, 2, 1}, {8, 3, 2, 1}, 3, 8}, ConvGeometry{2, {4, 3, 1, 1}, {4, 3, 1, 1}, 8, 8},
        ConvGeometry{2, {4, 1}, {4, 1}, 8, 16}, ConvGeometry{2, {6, 5, 2, 2}, {6, 5, 2, 2}, 8, 8, 8}}) {
    for (const bool deterministic : {false, true}) {
      CAPTURE(geometry.in_channels, geometry.rows.taps, geometry.groups, deterministic);
      gpu::set_deterministic(deterministic);
      const std::int64_t before = gpu::convolution_fallbacks();
      test::ConvTrial<TestType>{geometry}.on_gpu();
      CHECK(gpu::convolution_fallbacks() == before);
    }
  }
}

TEST_CASE("a GPU convolution of no images has a zero weight gradient") {
  test::ConvTrial<float>{{0, {5, 3, 1, 1}, {5, 3, 1, 1}, 3, 4}, 7}.check();
}

TEMPLATE_TEST_CASE("the GPU sums a 16-bit convolution's weight gradient in float, and rounds it once", "", bfloat16,
                   float16) {
  // In either 16-bit type, a running sum of ones would stop at 2,048 or before.
  test::ConvTrial<TestType> trial{{1, {37, 1}, {83, 1}, 1, 1}};
  trial.x = trial.dy = std::vector<TestType>(3071, convert<TestType>(1));
  CHECK(trial.on_gpu().dweight == std::vector<float>{3072});
}

TEST_CASE("a loss scaler backs off from a float16 weight gradient that overflows on the GPU") {
  nn::Conv2d<1, 1, 1, Cuda> conv({.bias = false});
  conv.weight.fill(1);
  optim::Optimizer opt{conv, optim::LossScaler{.initial_scale = 1024}, optim::Sgd{.lr = 1.0 / 256}};
  const auto x = Tensor<Shape<dyn, 8, 8, 1>, float16, Cuda>::ones({1, 8, 8, 1});
  opt.minimize(sum(cast<float>(conv(x))));  // the scaled gradient is 65,536
  CHECK(conv.weight.item() == 1);
  opt.minimize(sum(cast<float>(conv(x))));
  CHECK(conv.weight.item() == 0.75F);
}

TEST_CASE("GPU convolutions keep float's precision unless TF32 is allowed, and can repeat their bits") {
  const test::RestoreGpuSettings restore;
  test::ConvTrial<float> trial{{2, {6, 3, 1, 1}, {5, 3, 1, 1}, 8, 16}};
  for (auto* values : {&trial.x, &trial.weight, &trial.dy}) *values = trial.seeded.values<float>(std::ssize(*values));
  trial.check(2);
  gpu::set_tf32(true);
  trial.check(3000);

  gpu::set_tf32(false);
  gpu::set_deterministic(true);
  trial.check(2);
  const auto first = trial.on_gpu();
  const auto second = trial.on_gpu();
  CHECK((first.y == second.y && first.dx == second.dx && first.dweight == second.dweight));
}

TEMPLATE_TEST_CASE("a batch over cuDNN's limit is convolved in pieces", "", float, double, float16) {
  const test::RestoreGpuSettings restore;
  // Images of 75 elements, so that the later pieces are not aligned.
  const test::ConvTrial<TestType> trial{{5, {5, 2}, {5, 2}, 3, 3}, 7};
  restore.limit_elements(160);
  trial.check();
  restore.limit_elements(74);
  CHECK_THROWS_WITH(trial.on_gpu(), ContainsSubstring("one image has 75 elements"));
}

TEST_CASE("a GPU convolution with batch norm normalises its output") {
  const test::ConvTrial<float> trial{{2, {5, 3}, {4, 2}, 3, 4}};
  const Index rows = trial.geometry.output_pixels();
  // Weight, bias, running mean, running variance, mean and inverse deviation.
  std::vector<float> channels = test::Seeded(2).values<float>(24, 1, 2);
  std::vector<float> convolved = trial.blank().y;
  std::vector<float> y = convolved;
  const test::OnGpu<float> x(trial.x), weight(trial.weight), gpu_channels(channels), gpu_convolved(convolved), gpu_y(y);
  const auto problem = [&](const float* in, const float* filter, float* each, float* middle, float* out) {
    return ConvBatchNormForward<float>{{trial.geometry, in, filter, nullptr, nullptr, {}, middle},
                                       {rows,
                                        4,
                                        true,
                                        0.1,
                                        1e-5,
                                        middle,
                                        each,
                                        each + 4,
                                        each + 8,
                                        each + 12,
                                        nullptr,
                                        {0, 2},
                                        each + 16,
                                        each + 20,
                                        out}};
  };
  launch(Reference{}, problem(trial.x.data(), trial.weight.data(), channels.data(), convolved.data(), y.data()));
  launch(Cuda{}, problem(x.data(), weight.data(), gpu_channels.data(), gpu_convolved.data(), gpu_y.data()));
  CHECK_CLOSE(gpu_convolved.read(), convolved, 0);
  CHECK_CLOSE(gpu_channels.read(), channels, 4);
  CHECK_CLOSE(gpu_y.read(), y, 4);
}

}  // namespace
}  // namespace sampan::detail
