#include "reference/convolution.hpp"
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <sampan/engine/cpu/conv_norm_backward.hpp>
#include <sampan/engine/cpu/convolution.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/kernel_check.hpp"

namespace {

using namespace sampan;

std::string describe_conv(const detail::ConvGeometry& geometry) {
  const auto axis = [](const detail::SlidingAxis& each) {
    return detail::text("{", each.input, ", ", each.taps, ", ", each.stride, ", ", each.padding, ", ", each.dilation,
                        "}");
  };
  return detail::text("{", geometry.batch, ", ", axis(geometry.rows), ", ", axis(geometry.columns), ", ",
                      geometry.in_channels, ", ", geometry.out_channels, ", ", geometry.groups, "}");
}

/// Checks all three passes on small whole numbers, whose sums are exact in any order.
template <class T>
void check_conv(const detail::ConvGeometry& geometry, std::initializer_list<int> threads, std::uint64_t seed = 0) {
  INFO(describe_conv(geometry));
  test::Seeded seeded(seed);
  const auto x = seeded.integers<T>(geometry.input_size(), -3, 3);
  const auto weight = seeded.integers<T>(geometry.weight_size(), -3, 3);
  const auto dy = seeded.integers<T>(geometry.output_size(), -3, 3);
  const auto scale = seeded.integers<Compute<T>>(geometry.out_channels, 1, 3);
  const auto shift = seeded.integers<Compute<T>>(geometry.out_channels, -9, 9);

  const auto forward = [&](auto device) {
    auto y = test::unwritten<T>(geometry.output_size());
    detail::launch(device,
                   detail::ConvForward<T>{geometry, x.data(), weight.data(), seed % 2 == 1 ? scale.data() : nullptr,
                                          seed % 4 >= 2 ? shift.data() : nullptr,
                                          seed % 8 >= 4 ? detail::Clamp{-20, 30} : detail::Clamp{}, y.data()});
    return y;
  };
  const auto input_gradient = [&](auto device) {
    auto dx = test::unwritten<T>(geometry.input_size());
    detail::launch(device, detail::ConvBackwardInput<T>{geometry, dy.data(), weight.data(), dx.data()});
    return dx;
  };
  const auto weight_gradient = [&](auto device) {
    auto dweight = test::unwritten<Compute<T>>(geometry.weight_size());
    detail::launch(device, detail::ConvBackwardWeight<T>{geometry, x.data(), dy.data(), dweight.data()});
    return dweight;
  };

  const auto y = forward(detail::Reference{});
  const auto dx = input_gradient(detail::Reference{});
  const auto dweight = weight_gradient(detail::Reference{});
  test::for_each_configuration(threads, [&] {
    CHECK_CLOSE(forward(Cpu{}), y, 0);
    CHECK_CLOSE(input_gradient(Cpu{}), dx, 0);
    CHECK_CLOSE(weight_gradient(Cpu{}), dweight, 0);
  });
}

/// A norm that is left to the convolution must give what the normalised input gives; so must a packed weight.
template <class C>
void check_conv_shortcuts(const detail::ConvGeometry& geometry, std::initializer_list<int> threads) {
  INFO(describe_conv(geometry));
  test::Seeded seeded(7);
  const Index channels = geometry.in_channels;
  const auto x = seeded.integers<C>(geometry.input_size(), -3, 3);
  const auto weight = seeded.integers<C>(geometry.weight_size(), -3, 3);
  const auto dy = seeded.integers<C>(geometry.output_size(), -3, 3);
  const auto terms = seeded.integers<C>(3 * channels, -2, 2);
  const detail::InputNorm<C> norm{terms.data(), terms.data() + channels, terms.data() + 2 * channels, {0, 6}};
  auto normalised = x;
  for (Index i = 0; i < geometry.input_size(); ++i) {
    const Index channel = i % channels;
    normalised[i] = std::clamp<C>((x[i] - norm.mean[channel]) * norm.scale[channel] + norm.bias[channel], 0, 6);
  }
  auto y = test::unwritten<C>(geometry.output_size());
  auto dweight = test::unwritten<C>(geometry.weight_size());
  detail::launch(
      detail::Reference{},
      detail::ConvForward<C>{.geometry = geometry, .x = normalised.data(), .weight = weight.data(), .y = y.data()});
  detail::launch(detail::Reference{},
                 detail::ConvBackwardWeight<C>{geometry, normalised.data(), dy.data(), dweight.data()});

  test::for_each_configuration(threads, [&] {
    detail::Array packed;
    detail::launch(Cpu{}, detail::ConvPack<C>{geometry, weight.data(), &packed});
    auto own_y = test::unwritten<C>(geometry.output_size());
    auto own_dweight = test::unwritten<C>(geometry.weight_size());
    detail::launch(Cpu{}, detail::ConvForward<C>{.geometry = geometry,
                                                 .x = x.data(),
                                                 .weight = nullptr,
                                                 .y = own_y.data(),
                                                 .input_norm = norm,
                                                 .packed = packed.data<C>()});
    detail::launch(Cpu{}, detail::ConvBackwardWeight<C>{geometry, x.data(), dy.data(), own_dweight.data(), norm});
    CHECK_CLOSE(own_y, y, 0);
    CHECK_CLOSE(own_dweight, dweight, 0);
  });
}

detail::SlidingAxis random_conv_axis(test::Seeded& seeded) {
  detail::SlidingAxis axis{0, seeded.integer(1, 4), seeded.integer(1, 4), seeded.integer(0, 1) * seeded.integer(0, 4),
                           seeded.integer(1, 3)};
  axis.input = std::max<Index>(axis.span() - 2 * axis.padding, 1) + seeded.integer(0, 6);
  return axis;
}

detail::ConvGeometry random_conv_geometry(test::Seeded& seeded) {
  detail::ConvGeometry geometry{seeded.integer(1, 3), random_conv_axis(seeded), random_conv_axis(seeded), 1, 1};
  const auto connect = [&](Index groups, Index most_inputs, Index most_outputs) {
    geometry.groups = groups;
    geometry.in_channels = groups * seeded.integer(1, most_inputs);
    geometry.out_channels = groups * seeded.integer(1, most_outputs);
  };
  const Index kind = seeded.integer(0, 5);
  if (kind == 0) connect(1, 4, 90);
  if (kind == 1) connect(1, 90, 4);
  if (kind == 2) connect(seeded.integer(2, 3), 9, 19);
  if (kind == 3) connect(seeded.integer(2, 40), 1, 1);  // depthwise
  if (kind == 4) connect(seeded.integer(2, 9), 1, 3);   // with a channel multiplier
  if (kind == 5) {
    connect(seeded.integer(1, 2), 35, 35);
    geometry.rows = {seeded.integer(1, 5), 1};
    geometry.columns = {seeded.integer(1, 5), 1};
  }
  return geometry;
}

/// Everything that a convolution with batch norm writes.
template <class T>
struct ConvNormResult {
  std::vector<T> convolved;
  std::vector<T> y;
  std::vector<Compute<T>> statistics;  ///< the mean, the inverse deviation, and the two running ones
  std::int64_t batches = 0;

  template <class Device>
  ConvNormResult(Device device, const detail::ConvGeometry& geometry)
      : convolved(test::unwritten<T>(geometry.output_size())), y(convolved) {
    const Index channels = geometry.out_channels;
    test::Seeded seeded(5);
    const auto x = seeded.integers<T>(geometry.input_size(), -2, 3);
    const auto weight = seeded.integers<T>(geometry.weight_size(), -3, 3);
    const auto gain = seeded.values<Compute<T>>(channels);
    const auto bias = seeded.values<Compute<T>>(channels);
    statistics = seeded.values<Compute<T>>(4 * channels, 1, 2);
    const detail::ConvForward<T> conv{
        .geometry = geometry, .x = x.data(), .weight = weight.data(), .y = convolved.data()};
    const detail::BatchNormForward<T> norm{.rows = geometry.output_pixels(),
                                           .channels = channels,
                                           .training = true,
                                           .momentum = 0.1,
                                           .epsilon = 1e-5,
                                           .x = convolved.data(),
                                           .weight = gain.data(),
                                           .bias = bias.data(),
                                           .running_mean = statistics.data() + 2 * channels,
                                           .running_variance = statistics.data() + 3 * channels,
                                           .batches = &batches,
                                           .clamp = {0, 6},
                                           .mean = statistics.data(),
                                           .inverse_std = statistics.data() + channels,
                                           .y = y.data()};
    detail::launch(device, detail::ConvBatchNormForward<T>{conv, norm});
  }
};

template <class T>
void check_conv_norm(const detail::ConvGeometry& geometry, std::initializer_list<int> threads) {
  INFO(describe_conv(geometry));
  const ConvNormResult<T> expected(detail::Reference{}, geometry);
  test::for_each_configuration(threads, [&] {
    const ConvNormResult<T> actual(Cpu{}, geometry);
    CHECK_CLOSE(actual.convolved, expected.convolved, 0);
    CHECK_CLOSE(actual.y, expected.y);
    CHECK_CLOSE(actual.statistics, expected.statistics, 4);
    CHECK(actual.batches == expected.batches);
  });
}

/// The backward pass between two batch norms must give what its parts give in turn.
template <class C>
void check_conv_norm_backward(const detail::ConvGeometry& geometry, bool wants_dx, std::initializer_list<int> threads) {
  INFO(describe_conv(geometry));
  test::Seeded seeded(8);
  const Index inputs = geometry.in_channels;
  const Index outputs = geometry.out_channels;
  const auto x = seeded.integers<C>(geometry.input_size(), -3, 3);
  const auto weight = seeded.integers<C>(geometry.weight_size(), -2, 2);
  const auto y = seeded.integers<C>(geometry.output_size(), -2, 2);
  const auto dy = seeded.integers<C>(geometry.output_size(), -3, 3);
  const auto input_terms = seeded.integers<C>(3 * inputs, -2, 2);
  const auto output_terms = seeded.integers<C>(5 * outputs, -1, 1);
  const detail::InputNorm<C> before{input_terms.data(), &input_terms[inputs], &input_terms[2 * inputs], {0, 6}};
  const auto after = detail::cpu::NormGradient<C>::of(output_terms.data(), outputs, {0, 3}, true);
  const auto unclamped = [](const detail::InputNorm<C>& norm, C value, Index channel) {
    return (value - norm.mean[channel]) * norm.scale[channel] + norm.bias[channel];
  };

  auto normalised = x;
  for (Index i = 0; i < geometry.input_size(); ++i)
    normalised[i] = std::clamp<C>(unclamped(before, x[i], i % inputs), 0, 6);
  auto finished = dy;
  for (Index i = 0; i < geometry.output_size(); ++i) {
    const Index channel = i % outputs;
    const C value = unclamped(after.norm, y[i], channel);
    const C shared = after.offsets[channel] + after.slopes[channel] * (y[i] - after.norm.mean[channel]);
    finished[i] = ((value > 0 && value < 3 ? dy[i] : 0) - shared) * after.norm.scale[channel];
  }
  auto dx = test::unwritten<C>(geometry.input_size());
  auto dweight = test::unwritten<C>(geometry.weight_size());
  launch(detail::Reference{}, detail::ConvBackwardInput<C>{geometry, finished.data(), weight.data(), dx.data()});
  launch(detail::Reference{},
         detail::ConvBackwardWeight<C>{geometry, normalised.data(), finished.data(), dweight.data()});
  std::vector<double> sums(2 * inputs);
  for (Index i = 0; i < geometry.input_size(); ++i) {
    if (normalised[i] == 0 || normalised[i] == 6) continue;
    sums[i % inputs] += dx[i];
    sums[inputs + i % inputs] += dx[i] * (x[i] - before.mean[i % inputs]);
  }

  test::for_each_configuration(threads, [&] {
    REQUIRE(detail::cpu::reads_dy_once(geometry, wants_dx));
    auto own_dx = test::unwritten<C>(geometry.input_size());
    auto own_dweight = test::unwritten<C>(geometry.weight_size());
    auto own_sums = test::unwritten<double>(2 * inputs);
    detail::cpu::conv_norm_backward<C>({geometry, x.data(), before, weight.data(), y.data(), dy.data(), after,
                                        wants_dx ? own_dx.data() : nullptr, own_dweight.data(), own_sums.data()});
    CHECK_CLOSE(own_dweight, dweight, 0);
    if (!wants_dx) return;
    CHECK_CLOSE(own_dx, dx, 0);
    CHECK_CLOSE(own_sums, sums, 0);
  });
}

}  // namespace

TEST_CASE("the reference convolution gives a result worked out on paper") {
  // Two rows of three, under a 2x2 filter, with a stride of 2 and a padding of 1 along the rows.
  const std::vector<float> x{1, 2, 3, 4, 5, 6};
  const std::vector<float> weight{1, 10, 100, 1000};
  auto y = test::unwritten<float>(2);
  detail::launch(
      detail::Reference{},
      detail::ConvForward<float>{
          .geometry = {1, {2, 2}, {3, 2, 2, 1}, 1, 1}, .x = x.data(), .weight = weight.data(), .y = y.data()});
  CHECK(y == std::vector<float>{4010, 6532});
}

TEMPLATE_TEST_CASE("convolutions agree with the reference on random geometries", "", float, double, bfloat16, float16) {
  test::Seeded seeded(1);
  for (std::uint64_t trial = 0; trial < (std::same_as<TestType, float> ? 200U : 24U); ++trial) {
    check_conv<TestType>(random_conv_geometry(seeded), {1}, trial);
  }
}

TEMPLATE_TEST_CASE("a convolution of no images has a zero weight gradient", "", float, float16) {
  check_conv<TestType>({0, {5, 3, 1, 1}, {5, 3, 1, 1}, 3, 4}, {1});
  check_conv<TestType>({0, {5, 1}, {5, 1}, 3, 4}, {1});
  check_conv_norm<TestType>({0, {5, 3, 1, 1}, {5, 3, 1, 1}, 3, 4}, {1});
}

TEST_CASE("convolutions are right across the edges of bands and threads", "[threads]") {
  const std::vector<detail::ConvGeometry> geometries{
      {2, {47, 3, 1, 1}, {29, 3, 1, 1}, 1, 35},        // several bands in an image
      {1, {61, 3, 2, 0}, {75, 3, 2, 0}, 3, 37},        // and without padding
      {23, {5, 3, 1, 1}, {5, 3, 1, 1}, 2, 128},        // several images in a band, and a packed dy
      {1, {4, 3, 1, 1}, {5, 3, 1, 1}, 67, 131},        // a weight that outweighs the images
      {2, {9, 3, 1, 1}, {9, 3, 1, 1}, 34, 50, 2},      // groups
      {2, {23, 3, 1, 1}, {19, 3, 1, 1}, 67, 67, 67},   // depthwise
      {2, {33, 5, 2, 2}, {29, 5, 2, 2}, 67, 67, 67},   // and strided
      {1, {7, 7, 1, 3}, {6, 7, 1, 3}, 131, 131, 131},  // and with many taps
      {3, {21, 1}, {23, 1}, 29, 31},                   // pointwise
      {1, {3, 1}, {5, 1}, 531, 150},                   // few pixels, so threads share the outputs, and a deep product
      {1, {1, 1}, {1500, 5, 1, 4, 2}, 3, 18},          // one line, which cannot be shared
  };
  std::uint64_t seed = 0;
  for (const detail::ConvGeometry& geometry : geometries) {
    check_conv<float>(geometry, {1, 2, 3}, seed += 3);
    check_conv<bfloat16>(geometry, {2}, seed);
  }
  check_conv<double>(geometries[0], {2});
}

TEST_CASE("bfloat16 convolutions are right where they multiply pairs", "[threads]") {
  const std::vector<detail::ConvGeometry> geometries{
      {3, {13, 3, 2, 1}, {12, 3, 2, 1}, 6, 70},    // phases of dx, and an odd batch
      {2, {5, 3, 2, 1}, {7, 3, 3, 1}, 4, 300},     // partial sums at dx's offsets, and a phase of one tap
      {2, {6, 1, 2, 0}, {5, 1, 2, 0}, 2, 2},       // phases of no taps
      {2, {7, 3, 1, 1}, {6, 3, 1, 1}, 32, 20, 2},  // groups
      {1, {3, 3, 1, 1}, {3, 3, 1, 1}, 64, 150},    // threads share the outputs
      {3, {17, 1}, {19, 1}, 128, 22},              // pointwise, with an odd number of pixels
      {1, {1, 1}, {1, 1}, 4, 6},                   // or only one
      {1, {1, 1}, {3, 1}, 33000, 2},               // too deep for one sum
  };
  std::uint64_t seed = 0;
  for (const detail::ConvGeometry& geometry : geometries) check_conv<bfloat16>(geometry, {1, 3}, seed += 3);
  check_conv_norm<bfloat16>(geometries[0], {2});
}

TEST_CASE("groups of four or eight channels agree with the reference", "[threads]") {
  test::Seeded seeded(9);
  for (std::uint64_t trial = 0; trial < 16; ++trial) {
    const Index channels = 16 * seeded.integer(1, 3);
    const detail::ConvGeometry geometry{seeded.integer(1, 3),
                                        random_conv_axis(seeded),
                                        random_conv_axis(seeded),
                                        channels,
                                        channels,
                                        channels / (trial % 2 == 0 ? 4 : 8)};
    check_conv<float>(geometry, {1}, trial / 2);
    check_conv_shortcuts<float>(geometry, {1});
    if (trial < 2) check_conv<bfloat16>(geometry, {1}, trial);
  }
  check_conv<float>({3, {14, 3, 1, 1}, {15, 3, 1, 1}, 128, 128, 16}, {2, 3}, 7);
}

TEST_CASE("a convolution's backward pass can take in those of the batch norms on either side", "[threads]") {
  test::Seeded seeded(10);
  for (int trial = 0; trial < 30; ++trial) {
    const Index channels = seeded.integer(2, 41);
    const detail::SlidingAxis columns{seeded.integer(7, 19), trial % 2 == 0 ? 3 : seeded.integer(4, 7),
                                      seeded.integer(1, 2), seeded.integer(0, 4)};
    const detail::ConvGeometry geometry{
        seeded.integer(1, 3), random_conv_axis(seeded), columns, channels, channels, channels};
    check_conv_norm_backward<float>(geometry, true, {1});
    if (trial < 3) check_conv_norm_backward<double>(geometry, true, {1});
  }
  for (const bool wants_dx : {true, false}) {
    check_conv_norm_backward<float>({2, {23, 3, 1, 1}, {19, 3, 1, 1}, 67, 67, 67}, wants_dx, {1, 3});
    check_conv_norm_backward<float>({3, {22, 3, 2, 1}, {24, 3, 2, 1}, 67, 67, 67}, wants_dx, {2});
    check_conv_norm_backward<float>({3, {21, 1}, {23, 1}, 29, 31}, wants_dx, {1, 3});
    check_conv_norm_backward<float>({2, {13, 1}, {11, 1}, 128, 130}, wants_dx,
                                    {2});  // rows that are copied further apart
  }
  check_conv_norm_backward<float>({2, {31, 3, 2, 1}, {29, 3, 2, 1}, 3, 35}, false, {1, 2});
  check_conv_norm_backward<float>({3, {9, 3, 1, 1}, {11, 3, 1, 1}, 33, 35}, false, {2});  // by Winograd's method
}

TEMPLATE_TEST_CASE("a convolution with batch norm equals the two in turn", "[threads]", float, double, bfloat16,
                   float16) {
  check_conv_norm<TestType>({2, {7, 3, 2, 1}, {6, 2}, 6, 10, 2}, {1});
  check_conv_norm<TestType>({3, {11, 1}, {13, 1}, 5, 19}, {1});
  check_conv_norm<TestType>({2, {9, 3, 1, 1}, {9, 3, 1, 1}, 21, 21, 21}, {1});
  check_conv_norm<TestType>({2, {37, 3, 1, 1}, {29, 3, 1, 1}, 1, 35}, {3});
}

TEST_CASE("depthwise filters three or more taps wide agree with the reference", "[threads]") {
  test::Seeded seeded(4);
  for (std::uint64_t trial = 0; trial < 60; ++trial) {
    const Index channels = seeded.integer(4, 41);
    const detail::SlidingAxis columns{seeded.integer(13, 29), trial % 2 == 0 ? 3 : seeded.integer(4, 13),
                                      seeded.integer(1, 2), seeded.integer(0, 4)};
    const detail::ConvGeometry geometry{
        seeded.integer(1, 3), random_conv_axis(seeded), columns, channels, channels, channels};
    check_conv<float>(geometry, {1}, trial);
    check_conv_shortcuts<float>(geometry, {1});
    if (trial < 4) check_conv<double>(geometry, {1}, trial);
    if (trial < 8) check_conv<bfloat16>(geometry, {1}, trial);
  }
}

TEST_CASE("3x3 depthwise filters take two lines at once where the padding allows", "[threads]") {
  for (Index height = 3; height < 8; ++height) {
    for (Index padding = 0; padding < 4; ++padding) {
      const detail::ConvGeometry geometry{2, {height, 3, 1, padding}, {5, 3, 1 + height % 2, 1}, 51, 51, 51};
      check_conv<float>(geometry, {1}, static_cast<std::uint64_t>(height + padding));
      check_conv<bfloat16>(geometry, {1});
      check_conv_shortcuts<float>(geometry, {1});
    }
  }
  check_conv_norm<bfloat16>({3, {23, 3, 1, 1}, {19, 3, 1, 1}, 67, 67, 67}, {2, 3});
}

TEST_CASE("an infinity stays one under a wide depthwise filter, and within its windows") {
  const detail::ConvGeometry geometry{1, {1, 1}, {12, 5, 1, 2}, 16, 16, 16};
  std::vector<float> x(12 * 16, 1);
  x[6 * 16] = detail::highest<float>;
  const std::vector<float> weight(5 * 16, 1);
  const auto solve = [&](auto device) {
    std::vector<float> y = test::unwritten<float>(12 * 16);
    launch(device,
           detail::ConvForward<float>{.geometry = geometry, .x = x.data(), .weight = weight.data(), .y = y.data()});
    return y;
  };
  test::for_each_instruction_set([&] { CHECK_CLOSE(solve(Cpu{}), solve(detail::Reference{}), 0); });
}

TEST_CASE("a NaN that no window reads stays out of a depthwise filter's gradient") {
  // The last column, and one between two windows.
  const auto [stride, unread] = GENERATE(std::pair<Index, Index>{2, 7}, std::pair<Index, Index>{4, 3});
  const detail::ConvGeometry geometry{1, {3, 3}, {8, 3, stride}, 2, 2, 2};
  std::vector<float> x(3 * 8 * 2, 1);
  x[static_cast<std::size_t>(2 * unread)] = static_cast<float>(test::not_a_number);
  const std::vector<float> dy(static_cast<std::size_t>(geometry.output_size()), 1);
  test::for_each_instruction_set([&] {
    std::vector<float> dweight = test::unwritten<float>(18);
    launch(Cpu{}, detail::ConvBackwardWeight<float>{geometry, x.data(), dy.data(), dweight.data()});
    CHECK(dweight == std::vector<float>(18, static_cast<float>(geometry.columns.output())));
  });
}

TEST_CASE("Winograd's method agrees with the reference at the edges of tiles, bands and threads", "[threads]") {
  const std::vector<detail::ConvGeometry> geometries{
      {3, {9, 3, 1, 1}, {11, 3, 1, 1}, 33, 35},   // odd everywhere
      {5, {8, 3, 1, 1}, {8, 3, 1, 1}, 32, 32},    // several images in a band
      {1, {22, 3, 1, 0}, {26, 3, 1, 0}, 32, 67},  // several bands in an image, read in place, and two panels
      {2, {7, 3, 1, 3}, {10, 3, 1, 2}, 34, 32},   // more padding than the taps reach
  };
  std::uint64_t seed = 0;
  for (const detail::ConvGeometry& geometry : geometries) {
    REQUIRE(
        detail::cpu::winograd::suits_gradient(detail::cpu::input_windows(geometry), detail::cpu::Groups::of(geometry)));
    check_conv<float>(geometry, {3}, seed += 7);
  }
  check_conv_shortcuts<float>(geometries[0], {1});
  check_conv_norm<float>(geometries[0], {2});
  check_conv<float16>(geometries[0], {2}, 7);
  check_conv_norm<float16>(geometries[0], {2});
  // Its input's gradient has a phase of 3x3 taps, whose pixels are not neighbours.
  check_conv<float>({1, {16, 5, 2, 2}, {16, 5, 2, 2}, 32, 32}, {1});
}

TEST_CASE("Winograd's method rounds closely, keeps a NaN within its windows, and does not depend on the batch") {
  detail::ConvGeometry geometry{2, {9, 3, 1, 1}, {8, 3, 1, 1}, 32, 32};
  test::Seeded seeded(6);
  auto x = seeded.values<float>(geometry.input_size());
  const auto weight = seeded.values<float>(geometry.weight_size());
  for (const Index pixel : {0, 19, 44, 71}) x[pixel * 32] = std::nanf("");
  const auto solve = [&](auto device) {
    auto y = test::unwritten<float>(geometry.output_size());
    detail::launch(device, detail::ConvForward<float>{
                               .geometry = geometry, .x = x.data(), .weight = weight.data(), .y = y.data()});
    return y;
  };
  auto both = solve(Cpu{});
  CHECK_CLOSE(both, solve(detail::Reference{}), 2);
  geometry.batch = 1;
  both.resize(geometry.output_size());
  CHECK_CLOSE(solve(Cpu{}), both, 0);
}

TEST_CASE("a convolution can normalise its input, and take its weight packed", "[threads]") {
  test::Seeded seeded(3);
  for (int trial = 0; trial < 60; ++trial) check_conv_shortcuts<float>(random_conv_geometry(seeded), {1});
  for (int trial = 0; trial < 10; ++trial) check_conv_shortcuts<double>(random_conv_geometry(seeded), {1});
  check_conv_shortcuts<float>({3, {21, 1}, {23, 1}, 29, 31}, {1, 3});                  // threads share the pixels
  check_conv_shortcuts<float>({1, {5, 1}, {4, 1}, 531, 150}, {1, 3});                  // or the weight's rows
  check_conv_shortcuts<float>({1, {9, 1}, {8, 1}, 531, 40}, {3});                      // or its columns
  check_conv_shortcuts<float>({2, {23, 3, 2, 1}, {19, 3, 1, 1}, 67, 67, 67}, {1, 3});  // depthwise, in bands
}

TEST_CASE("the weight gradient rounds real values closely, and the same way every time", "[threads]") {
  const detail::ConvGeometry geometry{5, {13, 3, 1, 1}, {11, 3, 1, 1}, 7, 27};
  test::Seeded seeded(2);
  const auto x = seeded.values<float>(geometry.input_size());
  const auto dy = seeded.values<float>(geometry.output_size());
  const auto solve = [&](auto device) {
    auto dweight = test::unwritten<float>(geometry.weight_size());
    detail::launch(device, detail::ConvBackwardWeight<float>{geometry, x.data(), dy.data(), dweight.data()});
    return dweight;
  };
  const auto expected = solve(detail::Reference{});
  test::for_each_configuration([&] {
    const auto first = solve(Cpu{});
    CHECK_CLOSE(first, expected, 10);
    CHECK_CLOSE(solve(Cpu{}), first, 0);
  });
}
