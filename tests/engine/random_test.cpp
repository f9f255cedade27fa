#include "reference/random.hpp"
#include <algorithm>
#include <cmath>
#include <sampan/engine/cpu/random.hpp>
#include <utility>
#include <vector>

#include "support/kernel_check.hpp"

namespace sampan::detail {
namespace {

template <class T, class Device, class Draw>
std::vector<T> drawn_on(Device device, Draw draw, Index samples, Index sample_size, const T* x = nullptr) {
  std::vector<T> y = test::unwritten<T>(samples * sample_size);
  launch(device, RandomMap<Draw, T>{draw, {.seed = 1, .step = 2, .call = 3}, samples, sample_size, x, y.data()});
  return y;
}

template <class T, class Draw>
void check_draw(Draw draw, Index samples, Index sample_size, const T* x, std::initializer_list<int> threads) {
  const std::vector<T> expected = drawn_on(Reference{}, draw, samples, sample_size, x);
  std::vector<T> first;
  test::for_each_configuration(threads, [&] {
    const std::vector<T> actual = drawn_on(Cpu{}, draw, samples, sample_size, x);
    // In float, the radius of a normal draw loses digits as it nears zero.
    CHECK_CLOSE(actual, expected, std::same_as<T, float> && std::same_as<Draw, NormalDraw> ? 10 : 1);
    if (first.empty()) first = actual;
    CHECK_CLOSE(actual, first, 0);
  });
}

template <class T>
void check_draws(Index samples, Index sample_size, std::initializer_list<int> threads = {1}) {
  CAPTURE(samples, sample_size);
  check_draw<T>(UniformDraw{-2, 3}, samples, sample_size, nullptr, threads);
  check_draw<T>(NormalDraw{1, 2}, samples, sample_size, nullptr, threads);
  check_draw<T>(DropoutDraw{0.3}, samples, sample_size, test::Seeded(18).values<T>(samples * sample_size).data(),
                threads);
}

TEMPLATE_TEST_CASE("random fills agree with their reference", "", float, double, bfloat16, float16) {
  for (const auto& [samples, sample_size] : {std::pair{0, 5}, {5, 0}, {1, 1}, {7, 3}, {2, 64}, {3, 131}}) {
    check_draws<TestType>(samples, sample_size);
  }
}

TEST_CASE("random fills do not depend on the number of threads", "[threads]") {
  check_draws<float>(1, 7001, {1, 2, 3});
  check_draws<float>(101, 67, {1, 2, 3});
}

TEST_CASE("a sample's draws do not depend on the batch around it") {
  std::vector<float> batch = drawn_on<float>(Cpu{}, UniformDraw{0, 1}, 5, 7);
  CHECK(!std::equal(batch.begin(), batch.begin() + 7, batch.begin() + 7));
  batch.resize(14);
  CHECK(batch == drawn_on<float>(Cpu{}, UniformDraw{0, 1}, 2, 7));
}

TEST_CASE("normal draws agree with Box and Muller's formula, and can start at any sample") {
  const RandomState state{.seed = 1, .step = 2, .call = 3};
  std::vector<float> y(3 * 50);
  cpu::draw_samples(RandomMap<NormalDraw, float>{{0, 1}, state, 3, 50, nullptr, y.data()}, 7);
  std::vector<float> expected;
  for (Index i = 0; i < 3 * 50; i += 2) {
    const RandomBlock block = RandomStream(state).block(7 + i / 50, i % 50 / 4);
    const double radius = std::sqrt(-2 * std::log((block.words[i % 50 % 4] + 1.0) * 0x1p-32));
    const double angle = 6.283185307179586 * (block.words[i % 50 % 4 + 1] >> 8) * 0x1p-24;
    expected.insert(expected.end(),
                    {static_cast<float>(radius * std::cos(angle)), static_cast<float>(radius * std::sin(angle))});
  }
  CHECK_CLOSE(y, expected);
}

TEST_CASE("draws have the mean and the variance of their distributions") {
  constexpr Index count = 40000;
  const auto check_moments = [](const std::vector<float>& values, double mean, double variance) {
    double sum = 0;
    double squares = 0;
    for (const float value : values) {
      sum += value;
      squares += (value - mean) * (value - mean);
    }
    CHECK_THAT(sum / count, WithinAbs(mean, 4 * std::sqrt(variance / count)));
    CHECK_THAT(squares / count, WithinRel(variance, 0.03));
  };
  test::for_each_instruction_set([&] {
    check_moments(drawn_on<float>(Cpu{}, UniformDraw{-2, 4}, 1, count), 1, 3);
    check_moments(drawn_on<float>(Cpu{}, NormalDraw{-1, 2}, 1, count), -1, 4);
    check_moments(drawn_on<float>(Cpu{}, DropoutDraw{0.2}, 1, count), 1, 0.25);
    CHECK(drawn_on<float>(Cpu{}, DropoutDraw{0}, 1, 99) == std::vector<float>(99, 1));
    CHECK(drawn_on<float>(Cpu{}, DropoutDraw{1}, 1, 99) == std::vector<float>(99, 0));
  });
}

}  // namespace
}  // namespace sampan::detail
