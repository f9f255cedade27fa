#include <algorithm>
#include <array>
#include <sampan/vision/augmentation/distort.hpp>
#include <vector>

#include "support/catch.hpp"
#include "support/kernel_check.hpp"
#include "vision/pillow_cases.hpp"

using namespace sampan;

TEST_CASE("Distortions agree with Pillow's ImageEnhance and with colorsys") {
  for (const test::PillowCase& stored : test::pillow_cases("distort")) {
    CAPTURE(stored.name);
    const std::vector<double>& settings = stored.settings;
    const vision::Distortion distortion{settings[0], settings[1], settings[2], settings[3], settings[4] != 0};
    test::for_each_instruction_set([&] {
      const auto [largest, share] = test::level_difference(vision::distort(stored.source, distortion), stored.result);
      CHECK(largest <= 1);
      CHECK(share < 0.01);
    });
  }
}

TEST_CASE("Hue wraps around the colour circle, and leaves grey alone") {
  const auto turned = [](vision::Color color, double hue) {
    return vision::distort(vision::Image(1, 1, color), {.hue = hue}).pixel(0, 0);
  };
  CHECK(turned({255, 0, 0}, 1.0 / 3) == vision::Color{0, 255, 0});
  CHECK(turned({255, 0, 0}, -1.0 / 6) == vision::Color{255, 0, 255});
  CHECK(turned({200, 20, 200}, 1.0 / 3) == vision::Color{200, 200, 20});
  CHECK(turned({13, 200, 77}, -1) == vision::Color{13, 200, 77});
  CHECK(turned({90, 90, 90}, 0.2) == vision::Color{90, 90, 90});
}

TEST_CASE("Each change of colour comes half the time, evenly over its range") {
  const detail::PrivateRandom random({.seed = 5});
  constexpr int count = 4000;
  constexpr std::array most{0.125, 0.5, 0.5, 18.0 / 255};
  std::array<std::array<double, 4>, 4> quarters{};
  double contrast_last = 0;
  double untouched = 0;
  for (int draw = 0; draw < count; ++draw) {
    const vision::Distortion drawn = vision::random_distortion();
    const std::array changes{drawn.brightness - 1, drawn.contrast - 1, drawn.saturation - 1, drawn.hue};
    for (std::size_t kind = 0; kind < 4; ++kind) {
      if (changes[kind] != 0)
        quarters[kind].at(static_cast<std::size_t>(std::floor(2 + 2 * changes[kind] / most[kind]))) += 1;
    }
    contrast_last += drawn.contrast_last ? 1 : 0;
    untouched += changes == std::array<double, 4>{} ? 1 : 0;
  }
  for (const auto& kind : quarters) {
    for (const double quarter : kind) CHECK_THAT(quarter / count, WithinAbs(0.125, 0.02));
  }
  CHECK_THAT(contrast_last / count, WithinAbs(0.5, 0.03));
  CHECK_THAT(untouched / count, WithinAbs(1.0 / 16, 0.015));
}

TEST_CASE("Bad distortions are refused") {
  const vision::Image picture(2, 2);
  CHECK_THROWS_WITH(vision::distort(picture, {.contrast = -0.5}), ContainsSubstring("contrast is -0.5"));
  CHECK_THROWS_WITH(vision::distort(picture, {.brightness = test::not_a_number}), ContainsSubstring("brightness"));
  CHECK_THROWS_WITH(vision::random_distortion({.hue = 18}), ContainsSubstring("hue is 18, but must be from 0 to 0.5"));
}
